package spool

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"
)

func TestAStalledLogHoldsABoundedAmountAndCountsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		lost := 0
		s := New(writer, func(lines int, _ error) { lost += lines })
		line := append(bytes.Repeat([]byte("x"), 1023), '\n')
		_, _ = s.Write(line)
		synctest.Wait() // it is now stuck on that line
		const kept, excess = maxWaitingBytes / 1024, 100
		for range kept + excess {
			_, _ = s.Write(line)
		}
		go s.Close()
		written, _ := io.Copy(io.Discard, reader)
		synctest.Wait()
		if written != (1+kept)*1024 || lost != excess {
			t.Errorf("%d bytes were written and %d lines lost, want %d and %d", written, lost, (1+kept)*1024, excess)
		}
	})
}
