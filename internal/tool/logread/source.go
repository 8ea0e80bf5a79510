package logread

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxLineBytes = 1 << 20

// An Input is one log.
type Input struct {
	Name   string
	Reader io.Reader
}

// A source is an input being read.
type source struct {
	name   string
	lines  *bufio.Reader
	parser parser
	line   int
	read   int   // entries
	first  *Skip // its first unreadable line

	last, reached int64 // times of entries, in Unix microseconds
}

func open(input Input, format *Format) (*source, error) {
	buffered := bufio.NewReaderSize(input.Reader, 64<<10)
	var plain io.Reader = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		var err error
		if plain, err = gzip.NewReader(buffered); err != nil {
			return nil, fmt.Errorf("%s: %w", input.Name, err)
		}
	}
	text := transform.NewReader(plain, unicode.BOMOverride(transform.Nop))
	return &source{name: input.Name, lines: bufio.NewReaderSize(text, maxLineBytes), parser: parser{custom: format}}, nil
}

var (
	errTooLong = errors.New("it is longer than 1 MiB")
	errBareCR  = errors.New("it holds several lines that end in CR alone; save the file with LF or CRLF")
)

// advance notes an entry's time. It takes two entries to move on, so that one
// wrong date does not make the lines after it late.
func (s *source) advance(to int64) {
	s.read, s.reached, s.last = s.read+1, min(s.last, to), to
}

// next fills e from the next readable line. It tells skip of those before it.
func (s *source) next(e *Entry, skip func(*source, error)) error {
	for {
		raw, err := s.lines.ReadSlice('\n')
		s.line++
		tooLong := errors.Is(err, bufio.ErrBufferFull)
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = s.lines.ReadSlice('\n')
		}
		if err != nil && (!errors.Is(err, io.EOF) || len(raw) == 0) {
			return err
		}
		if tooLong {
			skip(s, errTooLong)
			continue
		}
		// Files that have been joined have a BOM in the middle.
		line := strings.TrimPrefix(string(bytes.TrimSpace(raw)), "\ufeff")
		if line == "" {
			continue
		}
		if strings.IndexByte(line, '\r') >= 0 {
			skip(s, errBareCR)
			continue
		}
		e.reset()
		if err := s.parser.parse(line, e); err == nil {
			return nil
		} else if !errors.Is(err, errDirective) {
			skip(s, err)
		}
	}
}
