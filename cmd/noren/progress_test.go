package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestProgressShowsTheShareReadOnlyOnATerminal(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.log")
	if err := os.WriteFile(path, []byte("0123456789"), 0o600); err != nil {
		t.Fatal(err)
	}
	for terminal, want := range map[bool]string{false: "", true: "\r[===============               ] 50%\r\x1b[K"} {
		file, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		var screen strings.Builder
		bar := newProgressBar(&screen, terminal)
		_, _ = io.ReadFull(bar.watch(file), make([]byte, 5))
		_ = file.Close()
		bar.clear()
		if screen.String() != want {
			t.Errorf("got %q, want %q", &screen, want)
		}
	}
}
