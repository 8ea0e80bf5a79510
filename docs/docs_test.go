// Package docs checks the manual's links, its picture and the tests that it names.
// The examples in it are run by test/manual.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			files[path] = string(content)
		}
	}
	return files
}

func pages(t *testing.T) map[string]string { return read(t, "*.md", "../*.md") }

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for path, page := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(page, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if link[2] != "" {
				headings := strings.NewReplacer(" ", "-", "'", "", "`", "", ",", "").Replace(strings.ToLower(read(t, target)[target]))
				if !strings.Contains(headings, "#-"+link[2]+"\n") {
					t.Errorf("%s: no heading for %s", path, link[0])
				}
			}
		}
	}
}
