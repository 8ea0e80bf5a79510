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
	name       string
	lines      *bufio.Reader
	parser     parser
	lineNumber int
	hasEntries bool
	firstSkip  *Skip

	// These are in Unix microseconds.
	lastTime int64 // of the last entry
	position int64 // how far the log has come; see [source.advance]
}

var gzipMagic = []byte{0x1f, 0x8b}

// open prepares to read an input, which may be gzipped, and may be in UTF-16.
func open(input Input, format *Format) (*source, error) {
	buffered := bufio.NewReaderSize(input.Reader, 64<<10)
	var plain io.Reader = buffered
	start, _ := buffered.Peek(len(gzipMagic))
	if bytes.Equal(start, gzipMagic) {
		decompressed, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", input.Name, err)
		}
		plain = decompressed
	}
	text := transform.NewReader(plain, unicode.BOMOverride(transform.Nop))
	return &source{
		name:   input.Name,
		lines:  bufio.NewReaderSize(text, maxLineBytes),
		parser: parser{custom: format},
	}, nil
}

var (
	errTooLong = errors.New("it is longer than 1 MiB")
	errBareCR  = errors.New("it holds several lines that end in CR alone; save the file with LF or CRLF")
)

// advance notes an entry's time. The position is the earlier of the last two times,
// so that one wrong date does not make the lines after it count as late.
func (s *source) advance(entryTime int64) {
	s.hasEntries = true
	s.position = min(s.lastTime, entryTime)
	s.lastTime = entryTime
}

// next fills e from the next readable line, and adds the lines before it to skips.
func (s *source) next(e *Entry, skips *Skips) error {
	for {
		line, err := s.readLine()
		switch {
		case errors.Is(err, errTooLong):
			s.skip(skips, err)
			continue
		case err != nil:
			return err
		case line == "":
			continue
		case strings.IndexByte(line, '\r') >= 0:
			s.skip(skips, errBareCR)
			continue
		}

		e.reset()
		err = s.parser.parse(line, e)
		if err == nil {
			return nil
		}
		if !errors.Is(err, errDirective) {
			s.skip(skips, err)
		}
	}
}

// readLine returns the next line, trimmed. After errTooLong, reading can go on.
func (s *source) readLine() (string, error) {
	s.lineNumber++
	raw, err := s.lines.ReadSlice('\n')
	tooLong := false
	for errors.Is(err, bufio.ErrBufferFull) {
		tooLong = true
		_, err = s.lines.ReadSlice('\n')
	}
	lacksFinalNewline := errors.Is(err, io.EOF) && len(raw) > 0
	if err != nil && !lacksFinalNewline {
		return "", err
	}
	if tooLong {
		return "", errTooLong
	}
	// Files that have been joined have a byte order mark in the middle.
	return strings.TrimPrefix(string(bytes.TrimSpace(raw)), "\ufeff"), nil
}

// skip records that the current line cannot be used.
func (s *source) skip(skips *Skips, reason error) {
	skip := Skip{File: s.name, Line: s.lineNumber, Reason: reason.Error()}
	skips.add(skip)
	if s.firstSkip == nil {
		s.firstSkip = new(skip)
	}
}
