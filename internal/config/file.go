package config

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

// A File is a path and its metadata at one moment, kept to notice a change.
type File struct {
	Path string
	info fs.FileInfo // nil if there was nothing
}

// Stat looks at path, through any symbolic links.
func Stat(path string) File {
	info, _ := os.Stat(path)
	return File{Path: path, info: info}
}

// Same reports whether both saw the same file, unchanged.
func (f File) Same(other File) bool {
	a, b := f.info, other.info
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}

func (l *loader) readFile(path string) ([]byte, error) {
	// Stat comes first, so that a change during the read is noticed later.
	l.Files = append(l.Files, Stat(path))
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, errors.New("the file is larger than 16 MiB")
	}
	return content, withoutPath(err)
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
