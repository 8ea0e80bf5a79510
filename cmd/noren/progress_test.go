package main

import (
	"io"
	"os"
	"strings"
	"testing"
)

func TestProgressShowsTheShareReadOnlyOnATerminal(t *testing.T) {
	for terminal, want := range map[bool]string{false: "", true: "\r[===============               ] 50%\r\x1b[K"} {
		file, err := os.Open(writeConfig(t, "0123456789"))
		if err != nil {
			t.Fatal(err)
		}
		var screen strings.Builder
		bar := newProgress(&screen, terminal)
		_, _ = io.ReadFull(bar.watch(file), make([]byte, 5))
		_ = file.Close()
		if bar.clear(); screen.String() != want {
			t.Errorf("got %q, want %q", &screen, want)
		}
	}
}
