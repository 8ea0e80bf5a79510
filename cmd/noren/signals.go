package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// duplicateSignalWindow is how long after a signal another one counts as the same.
// Wrappers such as timeout send one to the process and one to its group.
const duplicateSignalWindow = 250 * time.Millisecond

// notifyStop returns two contexts. The first Ctrl-C or SIGTERM cancels stop, which
// starts a graceful shutdown. The second cancels force, which cuts the shutdown short.
func notifyStop(parent context.Context) (stop, force context.Context) {
	signal.Ignore(syscall.SIGPIPE) // a log reader that exits must not take the process with it
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)

	force, cancelForce := context.WithCancel(parent)
	stop, cancelStop := context.WithCancel(force)
	go func() {
		<-signals
		cancelStop()
		firstAt := time.Now()
		for range signals {
			if time.Since(firstAt) >= duplicateSignalWindow {
				break
			}
		}
		cancelForce()
	}()
	return stop, force
}
