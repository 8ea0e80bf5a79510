package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

const (
	progressWidth          = 30
	progressRedrawInterval = 100 * time.Millisecond
)

// A progressBar shows how much of some files has been read.
type progressBar struct {
	out          io.Writer
	visible      bool
	bytesRead    int64
	totalBytes   int64
	totalUnknown bool // one of the files is a pipe
	drawnAt      time.Time
}

func newProgressBar(out io.Writer, visible bool) *progressBar {
	return &progressBar{out: out, visible: visible}
}

// watch returns a reader of the file that advances the bar.
func (p *progressBar) watch(file *os.File) io.Reader {
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		p.totalBytes += info.Size()
	} else {
		p.totalUnknown = true
	}
	return io.TeeReader(file, p)
}

// Write counts data as read.
func (p *progressBar) Write(data []byte) (int, error) {
	p.bytesRead += int64(len(data))
	if p.visible && time.Since(p.drawnAt) >= progressRedrawInterval {
		p.draw()
	}
	return len(data), nil
}

func (p *progressBar) draw() {
	p.drawnAt = time.Now()
	if p.totalUnknown {
		fmt.Fprintf(p.out, "\r%d MB read", p.bytesRead/1e6)
		return
	}
	percent := int(min(100, 100*p.bytesRead/max(p.totalBytes, 1)))
	filled := strings.Repeat("=", progressWidth*percent/100)
	fmt.Fprintf(p.out, "\r[%-*s] %d%%", progressWidth, filled, percent)
}

func (p *progressBar) clear() {
	const eraseLine = "\r\x1b[K"
	if p.visible {
		fmt.Fprint(p.out, eraseLine)
	}
}
