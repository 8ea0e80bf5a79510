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

// Files that include each other twice over grow exponentially without a cycle,
// so all reading shares one budget.
const (
	maxBytes    = 16 << 20
	maxIncludes = 10_000
)

type fileSystem interface {
	fs.StatFS
	fs.GlobFS
}

// disk takes paths as nginx does, absolute ones too, which os.DirFS does not.
type disk struct{}

func (disk) Open(path string) (fs.File, error)     { return os.Open(path) }
func (disk) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }
func (disk) Glob(pattern string) ([]string, error) { return filepath.Glob(pattern) }

type loader struct {
	*translator
	files           fileSystem
	folder          string   // where relative includes start
	reading         []string // the chain of includes
	seen            map[string]bool
	bytes, includes int
}

// load returns the files' directives, with every include replaced by what it names.
func (t *translator) load(files fileSystem, paths []string) ([]*directive, error) {
	l := &loader{translator: t, files: files, folder: filepath.Dir(paths[0]), seen: map[string]bool{}}
	var all []*directive
	for _, path := range paths {
		if l.seen[filepath.Clean(path)] {
			continue // an earlier file has included it
		}
		directives, err := l.read(filepath.Clean(path))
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
	content, err := io.ReadAll(io.LimitReader(file, int64(maxBytes-l.bytes+1)))
	if err != nil {
		return nil, err
	}
	if l.bytes += len(content); l.bytes > maxBytes {
		return nil, errors.New("the files hold more than 16 MiB")
	}
	l.seen[path], l.reading = true, append(l.reading, path)
	defer func() { l.reading = l.reading[:len(l.reading)-1] }()

	p := newParser(path, string(content))
	directives := p.block(0)
	if p.fault != "" {
		l.gap(&directive{file: path, line: p.line}, "%s, so the rest of the file is not read", p.fault)
	}
	return l.expand(directives), nil
}

func (l *loader) expand(directives []*directive) (expanded []*directive) {
	for _, d := range directives {
		if d.name != "include" {
			d.body = l.expand(d.body)
			expanded = append(expanded, d)
		} else if filepath.Base(d.arg(0)) != "mime.types" {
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
	if l.includes++; l.includes <= maxIncludes && strings.ContainsAny(d.arg(0), "*?[") {
		paths = l.glob(d, pattern)
	}
	for _, path := range paths {
		if l.includes++; l.includes > maxIncludes || len(l.reading) > maxNesting {
			l.gap(d, "%s: there are too many includes", d)
			break
		}
		directives, err := l.readIncluded(path)
		if err != nil {
			l.gap(d, "%s: %v", d, err)
		}
		included = append(included, directives...)
	}
	return included
}

func (l *loader) glob(d *directive, pattern string) []string {
	paths, err := l.files.Glob(pattern)
	if folder := filepath.Dir(pattern); err == nil && !strings.ContainsAny(folder, "*?[") {
		_, err = l.files.Stat(folder) // a config copied without its folders would lose limits in silence
	}
	if err != nil {
		l.gap(d, "%s: %v", d, err)
	}
	hidden := func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }
	return slices.DeleteFunc(paths, func(path string) bool { return hidden(path) && !hidden(pattern) })
}

func (l *loader) readIncluded(path string) ([]*directive, error) {
	switch info, err := l.files.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular(): // a pipe would never end
		return nil, errors.New(path + " is not a regular file")
	case slices.Contains(l.reading, path):
		return nil, errors.New(path + " includes itself")
	default:
		return l.read(path)
	}
}
