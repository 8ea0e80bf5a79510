package nginx

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A fileSystem is where includes are found.
type fileSystem interface {
	open(path string) (io.ReadCloser, error)
	glob(pattern string) ([]string, error)

	// checkRegular fails for what cannot be included. Reading a pipe might never end.
	checkRegular(path string) error
}

type disk struct{}

func (disk) open(path string) (io.ReadCloser, error) { return os.Open(path) }

func (disk) glob(pattern string) ([]string, error) {
	// Without this check, a config copied without its folders would silently lose limits.
	if folder := filepath.Dir(pattern); !hasWildcard(folder) {
		if _, err := os.Stat(folder); err != nil {
			return nil, err
		}
	}
	return filepath.Glob(pattern)
}

func (disk) checkRegular(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return errors.New(path + " is not a regular file")
	}
	return err
}

// A dump is the files that nginx -T has printed, by path.
type dump map[string]string

var (
	dumpHeading = regexp.MustCompile(`(?m)^# configuration file (.+):\n`)

	// nginxMessage matches what nginx -T says on stderr, which 2>&1 mixes in.
	nginxMessage = regexp.MustCompile(`(?m)^(?:nginx: |\d{4}/\d\d/\d\d [\d:]+ \[).*\n?`)
)

// parseDump returns the files in the output of nginx -T, and the path of the main one.
// For any other text it returns nil.
func parseDump(text string) (files dump, mainPath string) {
	text = nginxMessage.ReplaceAllString(text, "")
	headings := dumpHeading.FindAllStringSubmatch(text, -1)
	contents := dumpHeading.Split(text, -1)
	if headings == nil || strings.TrimSpace(contents[0]) != "" {
		return nil, ""
	}
	files = dump{}
	for i, heading := range headings {
		files[filepath.Clean(heading[1])] = contents[i+1]
	}
	return files, filepath.Clean(headings[0][1])
}

func (d dump) open(path string) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(d[path])), d.checkRegular(path)
}

func (d dump) glob(pattern string) ([]string, error) {
	var paths []string
	for path := range d {
		if matches, _ := filepath.Match(pattern, path); matches {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths, nil
}

func (d dump) checkRegular(path string) error {
	if _, ok := d[path]; !ok {
		return &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	return nil
}
