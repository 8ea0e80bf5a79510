// Package norentest builds the noren binary for tests and benchmarks, and runs it.
//
// A package that uses [Binary] or [StaticBinary], directly or through [Launch] or
// [Run], needs this line:
//
//	func TestMain(m *testing.M) { norentest.Main(m) }
package norentest

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

// binariesDir holds the binaries while Main runs.
var binariesDir string

// Main runs the tests, and then removes the binaries that they have built.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "norentest")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	binariesDir = dir

	// By default, a program built with -race sleeps for a second before it exits.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE")); err != nil {
		panic(err)
	}
	m.Run()
}

var (
	buildLikeTests = sync.OnceValues(func() (string, error) {
		if raceEnabled() {
			return build("race", nil, "-race")
		}
		return build("plain", nil)
	})
	buildStatic = sync.OnceValues(func() (string, error) {
		return build("static", []string{"CGO_ENABLED=0"}, "-trimpath")
	})
)

// Binary returns the path of a noren that has the race detector if the tests have
// it. The first call builds it.
func Binary(tb testing.TB) string {
	tb.Helper()
	return mustBuild(tb, buildLikeTests)
}

// StaticBinary returns the path of a noren that is compiled as by "make build".
// The first call builds it.
func StaticBinary(tb testing.TB) string {
	tb.Helper()
	return mustBuild(tb, buildStatic)
}

func mustBuild(tb testing.TB, buildOnce func() (string, error)) string {
	tb.Helper()
	Checkout(tb) // a change to the source must void a cached pass
	path, err := buildOnce()
	if err != nil {
		tb.Fatal(err)
	}
	return path
}

// build writes a binary named noren into a folder of its own, which can go on a PATH.
func build(folder string, env []string, flags ...string) (path string, err error) {
	if binariesDir == "" {
		return "", errors.New("the package's TestMain must call norentest.Main")
	}
	root, err := findCheckout()
	if err != nil {
		return "", err
	}
	path = filepath.Join(binariesDir, folder, "noren")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}

	// "go run" keeps the linked program in the build cache, and "go build" does not.
	// Copying it from there saves every further test package the linking.
	args := slices.Concat([]string{"run", "-exec", "cp"}, flags, []string{"./cmd/noren", path})
	cmd := exec.CommandContext(context.Background(), "go", args...)
	cmd.Dir = root
	cmd.Env = append(cmd.Environ(), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building noren: %w\n%s", err, output)
	}
	return path, nil
}

func raceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
