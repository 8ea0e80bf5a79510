package nginx

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// These bounds are for all the files together. If each file includes the next one
// twice, the total grows exponentially even without a cycle.
const (
	maxBytes    = 16 << 20
	maxIncludes = 10_000
)

type fileSystem interface {
	fs.StatFS
	fs.GlobFS
}

// disk is the real file system. Unlike os.DirFS, it takes absolute paths, as nginx does.
type disk struct{}

func (disk) Open(path string) (fs.File, error)     { return os.Open(path) }
func (disk) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }
func (disk) Glob(pattern string) ([]string, error) { return filepath.Glob(pattern) }

// A loader reads files, and the files that they include.
type loader struct {
	*translator
	files     fileSystem
	folder    string   // where relative includes start
	openFiles []string // the chain of includes that leads to the current file
	seen      map[string]bool
	bytesRead int
	includes  int
}

// load returns the files' directives, with every include replaced by what it names.
func (t *translator) load(files fileSystem, paths []string) ([]*directive, error) {
	l := &loader{translator: t, files: files, folder: filepath.Dir(paths[0]), seen: map[string]bool{}}
	var all []*directive
	for _, path := range paths {
		path = filepath.Clean(path)
		if l.seen[path] {
			continue // an earlier file has included it
		}
		directives, err := l.read(path)
		if err != nil {
			return nil, err
		}
		all = append(all, directives...)
	}
	return all, nil
}

func (l *loader) read(path string) ([]*directive, error) {
	file, err := l.files.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	bytesLeft := int64(maxBytes - l.bytesRead)
	content, err := io.ReadAll(io.LimitReader(file, bytesLeft+1))
	if err != nil {
		return nil, err
	}
	l.bytesRead += len(content)
	if l.bytesRead > maxBytes {
		return nil, errors.New("the files hold more than 16 MiB")
	}
	l.seen[path] = true
	l.openFiles = append(l.openFiles, path)
	defer func() { l.openFiles = l.openFiles[:len(l.openFiles)-1] }()

	p := newParser(path, string(content))
	directives := p.parseBlock(0)
	if p.problem != "" {
		l.addGap(&directive{file: path, line: p.line}, "%s, so the rest of the file is not read", p.problem)
	}
	return l.expandIncludes(directives), nil
}

// expandIncludes replaces each include, at any depth, with the directives that it names.
func (l *loader) expandIncludes(directives []*directive) (expanded []*directive) {
	for _, d := range directives {
		switch {
		case d.name != "include":
			d.body = l.expandIncludes(d.body)
			expanded = append(expanded, d)
		case filepath.Base(d.arg(0)) == "mime.types":
		// This file has no bearing on limits, so it need not be there.
		default:
			expanded = append(expanded, l.include(d)...)
		}
	}
	return expanded
}

func (l *loader) include(d *directive) (included []*directive) {
	pattern := filepath.Clean(d.arg(0))
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(l.folder, pattern)
	}
	paths := []string{pattern}
	l.includes++ // the directive counts too, since a search that finds no file is also work
	if l.includes <= maxIncludes && hasWildcard(d.arg(0)) {
		paths = l.glob(d, pattern)
	}
	for _, path := range paths {
		l.includes++
		if l.includes > maxIncludes || len(l.openFiles) > maxNesting {
			l.addGap(d, "%s: there are too many includes", d)
			break
		}
		directives, err := l.readIncluded(path)
		if err != nil {
			l.addGap(d, "%s: %v", d, err)
		}
		included = append(included, directives...)
	}
	return included
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

func isHidden(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }

// glob returns the files that match pattern. As in nginx, a wildcard does not match the
// dot that starts a hidden file's name.
func (l *loader) glob(d *directive, pattern string) []string {
	paths, err := l.files.Glob(pattern)
	folder := filepath.Dir(pattern)
	if err == nil && !hasWildcard(folder) {
		// Without this check, a config copied without its folders would silently lose limits.
		_, err = l.files.Stat(folder)
	}
	if err != nil {
		l.addGap(d, "%s: %v", d, err)
	}
	if isHidden(pattern) {
		return paths
	}
	return slices.DeleteFunc(paths, isHidden)
}

func (l *loader) readIncluded(path string) ([]*directive, error) {
	info, err := l.files.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular(): // reading a pipe might never end
		return nil, errors.New(path + " is not a regular file")
	case slices.Contains(l.openFiles, path):
		return nil, errors.New(path + " includes itself")
	default:
		return l.read(path)
	}
}
