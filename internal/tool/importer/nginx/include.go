package nginx

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

// These bounds are for all the files together. If each file includes the next one
// twice, the total grows exponentially even without a cycle.
const (
	maxBytes    = 16 << 20
	maxIncludes = 10_000
)

// stdinName stands for the path "-" in notes.
const stdinName = "stdin"

// A loader reads files, and the files that they include.
type loader struct {
	*translator
	files     fileSystem
	openFiles []string // the chain of includes that leads to the current file
	seen      map[string]bool
	bytesRead int
	includes  int
}

// load returns a nameless directive whose body is that of all the files, with every
// include replaced by what it names.
func (t *translator) load(files fileSystem, paths []string) (*directive, error) {
	l := &loader{translator: t, seen: map[string]bool{}}
	root := &directive{line: 1}
	for _, path := range paths {
		path = filepath.Clean(path)
		if l.seen[path] {
			continue // an earlier file has included it
		}
		l.files = files
		name, text, err := l.readArgument(path)
		if err != nil {
			return nil, err
		}
		root.file = cmp.Or(root.file, name)
		t.folder = filepath.Dir(root.file)
		root.body = append(root.body, l.parse(name, text)...)
	}
	return root, nil
}

// readArgument reads a file that the user has named. Of the output of nginx -T it returns
// the main file, and includes are then looked up among the other files of that output.
func (l *loader) readArgument(path string) (name, text string, err error) {
	name = path
	if path == "-" {
		name = stdinName
		text, err = l.readAll(name, l.Stdin)
		if err == nil && text == "" {
			err = errors.New("the standard input is empty; nginx -T prints nothing if it fails, as it may without sudo")
		}
	} else {
		text, err = l.read(path)
	}
	files, mainPath := parseDump(text)
	if files == nil {
		return name, text, err
	}
	if len(files) > 1 { // one alone may have been cut from the rest, so its includes are sought on disk
		l.files = files
	}
	return mainPath, files[mainPath], nil
}

func (l *loader) read(path string) (string, error) {
	file, err := l.files.open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return l.readAll(path, file)
}

func (l *loader) readAll(name string, file io.Reader) (string, error) {
	bytesLeft := int64(maxBytes - l.bytesRead)
	content, err := io.ReadAll(io.LimitReader(file, bytesLeft+1))
	if err != nil {
		return "", err
	}
	l.bytesRead += len(content)
	if l.bytesRead > maxBytes {
		return "", errors.New(name + ": the files hold more than 16 MiB")
	}
	return importer.Decode(content), nil
}

func (l *loader) parse(path, text string) []*directive {
	l.seen[path] = true
	l.openFiles = append(l.openFiles, path)
	defer func() { l.openFiles = l.openFiles[:len(l.openFiles)-1] }()

	p := &parser{file: path, rest: text, line: 1}
	directives := p.parseBlock(0)
	if p.problem != "" {
		l.note(importer.Unread, &directive{file: path, line: p.line}, p.problem+", so the rest of the file is not read")
	}
	return l.expandIncludes(directives)
}

// expandIncludes replaces each include, at any depth, with the directives that it names.
func (l *loader) expandIncludes(directives []*directive) (expanded []*directive) {
	for _, d := range directives {
		switch {
		case d.name != "include" || len(d.args) != 1:
			d.body = l.expandIncludes(d.body)
			expanded = append(expanded, d)
		case filepath.Base(d.arg(0)) != "mime.types": // its entries are no directives
			expanded = append(expanded, l.include(d)...)
		}
	}
	return expanded
}

// stockFile matches the files that come with nginx or Certbot. They hold no limits, so
// they need not be there.
var stockFile = regexp.MustCompile(`(^|/)((proxy|fastcgi|uwsgi|scgi)_params|(fastcgi|fastcgi-php|options-ssl-nginx|modules[\w-]*/\*)\.conf)$`)

func (l *loader) include(d *directive) (included []*directive) {
	pattern := l.resolvePath(d.arg(0))
	paths := []string{pattern}
	l.includes++ // the directive counts too, since a search that finds no file is also work
	if l.includes <= maxIncludes && hasWildcard(d.arg(0)) {
		var err error
		paths, err = l.files.glob(pattern)
		l.reportUnread(d, err)
		if !isHidden(pattern) {
			paths = slices.DeleteFunc(paths, isHidden) // as in nginx, a wildcard does not match a leading dot
		}
	}
	for _, path := range paths {
		l.includes++
		if l.includes > maxIncludes || len(l.openFiles) > maxNesting {
			l.reportUnread(d, errors.New("there are too many includes"))
			break
		}
		directives, err := l.readIncluded(path)
		l.reportUnread(d, err)
		included = append(included, directives...)
	}
	return included
}

func (l *loader) reportUnread(include *directive, err error) {
	switch {
	case err == nil:
	case !errors.Is(err, fs.ErrNotExist):
		l.noteInFull(importer.Unread, include, err.Error())
	case !stockFile.MatchString(include.arg(0)):
		l.noteInFull(importer.Unread, include, "it does not exist here; copy it too, or import the output of nginx -T")
	}
}

// resolvePath starts a relative path from the main file's folder, as nginx does.
func (t *translator) resolvePath(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(t.folder, path)
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

func isHidden(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }

func (l *loader) readIncluded(path string) ([]*directive, error) {
	if slices.Contains(l.openFiles, path) {
		return nil, errors.New(path + " includes itself")
	}
	if err := l.files.checkRegular(path); err != nil {
		return nil, err
	}
	text, err := l.read(path)
	if err != nil {
		return nil, err
	}
	return l.parse(path, text), nil
}
