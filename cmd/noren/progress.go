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

// A progress is a bar of the bytes that have been read from some files.
type progress struct {
	out         io.Writer
	shown       bool
	read, total int64
	endless     bool // a pipe is among them
	drawnAt     time.Time
}

func newProgress(out io.Writer, shown bool) *progress { return &progress{out: out, shown: shown} }

func (p *progress) watch(file *os.File) io.Reader {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		p.total += info.Size()
	} else {
		p.endless = true
	}
	return io.TeeReader(file, p)
}

func (p *progress) Write(read []byte) (int, error) {
	const width = 30
	if p.read += int64(len(read)); !p.shown || time.Since(p.drawnAt) < 100*time.Millisecond {
		return len(read), nil
	}
	if p.drawnAt = time.Now(); p.endless {
		fmt.Fprintf(p.out, "\r%d MB read", p.read/1e6)
	} else {
		percent := int(min(100, 100*p.read/max(p.total, 1)))
		fmt.Fprintf(p.out, "\r[%-*s] %d%%", width, strings.Repeat("=", width*percent/100), percent)
	}
	return len(read), nil
}

func (p *progress) clear() {
	if p.shown {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
