package logread

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"unicode/utf8"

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
	summary    Summary
	lines      *bufio.Reader
	parser     parser
	lineNumber int // of the last line that was read whole

	// copies are the sources that begin as this one does. They wait for it to end.
	copies []*source

	// position is how far the log has come, in Unix microseconds; see [source.advance].
	position    int64
	recentTimes []int64
}

var gzipMagic = []byte{0x1f, 0x8b}

// open prepares to read an input, which may be gzipped, and may be in UTF-16.
func open(input Input, format *Format) *source {
	s := &source{summary: Summary{Name: input.Name}, parser: newParser(format)}
	buffered := bufio.NewReaderSize(input.Reader, 64<<10)
	var plain io.Reader = buffered
	start, _ := buffered.Peek(len(gzipMagic))
	if bytes.Equal(start, gzipMagic) {
		var err error
		if plain, err = gzip.NewReader(buffered); err != nil {
			s.noteProblem(err)
			plain = strings.NewReader("")
		}
	}
	text := transform.NewReader(plain, unicode.BOMOverride(transform.Nop))
	s.lines = bufio.NewReaderSize(text, maxLineBytes)
	return s
}

// A fingerprint is the digest of a log's beginning. Logs that have the same one are copies.
type fingerprint [sha256.Size]byte

func (s *source) fingerprint() (_ fingerprint, isEmpty bool) {
	start, _ := s.lines.Peek(64 << 10)
	return sha256.Sum256(start), len(start) == 0
}

// takeOverFrom passes over the lines that the original had. A copy may have more, if it
// was taken later or the original is damaged.
func (s *source) takeOverFrom(original *source) {
	for s.lineNumber < original.lineNumber {
		if _, err := s.readLine(); err != nil && !errors.Is(err, errTooLong) {
			break
		}
	}
	s.summary.Problem = fmt.Sprintf("it repeats %s up to line %d, and those lines count once", original.summary.Name, s.lineNumber)
	s.lineNumber = original.lineNumber
	s.parser = original.parser
	s.position = original.position
	s.copies = original.copies[1:]
}

// advance notes an entry's time. The position is the lower quartile of each run of
// times, so that even hundreds of wrong dates in a row do not move it.
func (s *source) advance(entryTime int64) {
	const run = 1024
	s.recentTimes = append(s.recentTimes, entryTime)
	if len(s.recentTimes) == run {
		slices.Sort(s.recentTimes)
		s.position = s.recentTimes[run/4]
		s.recentTimes = s.recentTimes[:0]
	}
}

var (
	errTooLong = errors.New("it is longer than 1 MiB")
	errBareCR  = errors.New("it holds several lines that end in CR alone; save the file with LF or CRLF")
	errBinary  = errors.New("it is not text; unpack a file that is compressed with other than gzip")
)

// next fills e from the next readable line. It reports false at the end of what can be read.
func (s *source) next(e *Entry) bool {
	for {
		line, err := s.readLine()
		switch {
		case errors.Is(err, errTooLong):
		case errors.Is(err, io.EOF):
			return false
		case err != nil:
			s.noteProblem(err)
			return false
		default:
			err = s.parse(line, e)
		}
		if err == nil {
			return true
		}
		if !errors.Is(err, errDirective) {
			s.skip(err)
		}
	}
}

func (s *source) parse(line string, e *Entry) error {
	err := errBareCR
	if strings.IndexByte(line, '\r') < 0 {
		err = s.parser.parse(line, e)
	}
	if err != nil && !errors.Is(err, errDirective) && isBinary(line) {
		return errBinary
	}
	return err
}

func isBinary(line string) bool {
	return strings.IndexByte(line, 0) >= 0 || (!utf8.ValidString(line) && strings.ContainsAny(line, "\x01\x02\x03\x04\x05\x06\x07"))
}

// readLine returns the next line, trimmed. After errTooLong, reading can go on.
func (s *source) readLine() (string, error) {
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
	s.lineNumber++
	if tooLong {
		return "", errTooLong
	}
	// Files that have been joined have a byte order mark in the middle.
	return strings.TrimPrefix(string(bytes.TrimSpace(raw)), "\ufeff"), nil
}

// skip records that the current line cannot be used.
func (s *source) skip(reason error) { s.summary.addSkip(s.lineNumber, reason.Error()) }

// noteProblem records why the rest of the file cannot be read.
func (s *source) noteProblem(err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		s.summary.Problem = fmt.Sprintf("it is cut short at line %d", s.lineNumber+1)
	} else {
		s.summary.Problem = fmt.Sprintf("it cannot be read from line %d on: %v", s.lineNumber+1, err)
	}
}
