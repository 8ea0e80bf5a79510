//go:build unix

package fastlane

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
)

// TestMain fails the package if a goroutine outlives the tests.
func TestMain(m *testing.M) {
	status := m.Run()
	if status != 0 {
		os.Exit(status)
	}
	// Goroutines that have been told to stop may need a moment to do so.
	deadline := time.Now().Add(2 * time.Second)
	for len(otherGoroutines()) > 0 && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
	}
	if leaked := otherGoroutines(); len(leaked) > 0 {
		fmt.Fprintf(os.Stderr, "these goroutines outlived the tests:\n\n%s\n", strings.Join(leaked, "\n\n"))
		os.Exit(1)
	}
}

// otherGoroutines returns the stack of every goroutine but the calling one.
func otherGoroutines() []string {
	buffer := make([]byte, 1<<20)
	n := runtime.Stack(buffer, true)
	stacks := strings.Split(string(buffer[:n]), "\n\n")
	return stacks[1:] // the calling goroutine comes first
}
