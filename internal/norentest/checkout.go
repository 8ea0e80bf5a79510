package norentest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Checkout returns the root folder of the repository. After a call, go test drops
// the package's cached result whenever a file in the repository changes. By
// itself, it ignores the files outside the test's own module.
func Checkout(tb testing.TB) string {
	tb.Helper()
	root, err := findCheckout()
	if err != nil {
		tb.Fatal(err)
	}
	return root
}

var findCheckout = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	// go test takes a path for part of the module if it starts with the module's
	// folder, so the ".." elements must stay until the folders have been listed.
	for range strings.Count(dir, string(filepath.Separator)) {
		if _, err := os.Stat(dir + "/cmd/noren"); err == nil {
			return filepath.Clean(dir), listFolders(dir)
		}
		dir += "/.."
	}
	return "", errors.New("the working directory is not in a checkout of noren")
})

// listFolders reads every folder of source. go test records the size and time of
// each file in a folder that a test has read.
func listFolders(root string) error {
	return fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains([]string{".git", ".tools", "dist"}, path) {
			return fs.SkipDir
		}
		return nil
	})
}
