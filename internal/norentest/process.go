package norentest

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Process is a running program, with both of its outputs on one pipe.
type Process struct {
	Cmd *exec.Cmd

	tb      testing.TB
	pipe    *os.File
	exited  chan struct{}
	exitErr error // set before exited is closed

	mu         sync.Mutex
	output     strings.Builder
	readOffset int // how much of the output ReadUntil has returned
}

// Start runs a command, which must have been made with the test's context so that
// it ends with the test. The test fails if the program reports a data race.
func Start(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	return StartWatching(tb, cmd, func(string) {})
}

// StartWatching is like [Start], and calls onLine with each line of output before
// the line shows in [Process.Output].
func StartWatching(tb testing.TB, cmd *exec.Cmd, onLine func(line string)) *Process {
	tb.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		tb.Fatal(err)
	}
	defer writer.Close()
	cmd.Stdout, cmd.Stderr = writer, writer
	if err := cmd.Start(); err != nil {
		_ = reader.Close()
		tb.Fatal(err)
	}

	p := &Process{Cmd: cmd, tb: tb, pipe: reader, exited: make(chan struct{})}
	go func() {
		p.collectOutput(onLine)
		p.exitErr = cmd.Wait()
		close(p.exited)
	}()
	tb.Cleanup(func() {
		<-p.exited
		if _, report, found := strings.Cut(p.Output(), "WARNING: DATA RACE"); found {
			tb.Errorf("%s reported a data race:%.8000s", cmd.Path, report)
		}
	})
	return p
}

func (p *Process) collectOutput(onLine func(string)) {
	defer p.pipe.Close()
	lines := bufio.NewReader(p.pipe)
	for {
		line, err := lines.ReadString('\n')
		onLine(line)
		p.mu.Lock()
		p.output.WriteString(line)
		p.mu.Unlock()
		if err != nil {
			return
		}
	}
}

// Output returns all that the program has printed so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Unread returns the output that ReadUntil has not returned yet.
func (p *Process) Unread() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()[p.readOffset:]
}

// ReadUntil waits for the next line that holds text. It returns the output from
// where the previous call stopped to the end of that line.
func (p *Process) ReadUntil(text string) string {
	p.tb.Helper()
	unread := p.awaitText(text, p.Unread, 30*time.Second)
	end := 0
	for line := range strings.Lines(unread) {
		end += len(line)
		if strings.Contains(line, text) {
			break
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.readOffset += end
	return unread[:end]
}

// Await waits until text is anywhere in the output, and returns all of the output.
func (p *Process) Await(text string) string {
	p.tb.Helper()
	return p.awaitText(text, p.Output, time.Minute)
}

func (p *Process) awaitText(text string, read func() string, timeout time.Duration) string {
	p.tb.Helper()
	deadline := time.Now().Add(timeout)
	for {
		exited := p.Exited() // asked first, so that the last lines are not missed
		output := read()
		switch {
		case strings.Contains(output, text):
			return output
		case exited:
			p.tb.Fatalf("waiting for %q: the program ended with %v, after:\n%s", text, p.Cmd.ProcessState, output)
		case time.Now().After(deadline):
			p.tb.Fatalf("gave up waiting for %q, after:\n%s", text, output)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// CloseOutput closes the pipe, as a log reader does when it exits.
func (p *Process) CloseOutput() { _ = p.pipe.Close() }

// Signal sends a signal to the program, which must still be running.
func (p *Process) Signal(signal os.Signal) {
	p.tb.Helper()
	if err := p.Cmd.Process.Signal(signal); err != nil {
		p.tb.Fatalf("%v, after:\n%s", err, p.Tail())
	}
}

// Tail returns the end of the output, for the message of a failure.
func (p *Process) Tail() string {
	output := p.Output()
	return output[max(0, len(output)-2000):]
}

// Kill ends the program as a crash would, and waits until it has gone.
func (p *Process) Kill() {
	p.tb.Helper()
	p.Signal(os.Kill)
	<-p.exited
}

// Wait waits for the program to exit. It returns the error of [exec.Cmd.Wait].
func (p *Process) Wait() error {
	<-p.exited
	return p.exitErr
}

// Exited reports whether the program has exited.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}
