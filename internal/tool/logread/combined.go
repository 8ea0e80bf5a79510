package logread

import (
	"errors"
	"strconv"
	"strings"
)

// combinedHeaders are the quoted fields that may follow the size. The combined format
// has the first two, and nginx's own default format adds the third.
var combinedHeaders = [...]string{"Referer", "User-Agent", "X-Forwarded-For"}

// parseCombined reads the common and combined formats, with or without a virtual
// host before them and more fields after:
//
//	host:443 192.0.2.1 - user [01/Mar/2030:13:00:05 +0100] "GET / HTTP/1.1" 200 5 "-" "curl"
func (p *parser) parseCombined(line string, e *Entry) error {
	client, stamp, rest, ok := cutAtTime(line)
	if !ok {
		return errFormat
	}
	if err := e.setClient(client); err != nil {
		return err
	}
	if err := p.setTime(stamp, e); err != nil {
		return err
	}
	requestLine, rest, err := cutQuoted(rest)
	if err != nil {
		return err
	}

	status, rest := cutWord(rest)
	size, rest := cutWord(rest)
	e.Status, err = strconv.Atoi(status)
	if err != nil || size == "" {
		return errCutShort
	}
	if size != "-" {
		e.Bytes, _ = strconv.ParseInt(size, 10, 64)
	}

	for _, header := range combinedHeaders {
		var value string
		value, rest, err = cutQuoted(rest)
		if errors.Is(err, errCutShort) {
			return err
		}
		e.addHeader(header, value)
	}
	return e.setRequest(requestLine)
}

// cutAtTime splits a line around its time, which is in brackets. It skips a bracket
// that opens the line, since that belongs to an IPv6 address.
func cutAtTime(line string) (before, stamp, after string, ok bool) {
	bracket := 1 + strings.IndexByte(line[1:], '[')
	if bracket == 0 {
		return "", "", "", false
	}
	stamp, after, ok = strings.Cut(line[bracket+1:], "]")
	return line[:bracket], stamp, after, ok
}

// setClient reads what comes before the time: an optional virtual host, the address,
// the identd field, and the user.
func (e *Entry) setClient(text string) error {
	first, rest := cutWord(text)
	firstErr := e.setAddr(first)
	if firstErr != nil || looksLikeHostAndPort(first) {
		second, afterSecond := cutWord(rest)
		if err := e.setAddr(second); err == nil {
			e.Host = first
			rest = afterSecond
		} else if firstErr != nil {
			return errNoAddress
		}
	}
	_, user := cutWord(rest)
	user = strings.TrimSpace(user)
	if isPresent(user) {
		e.User = user
	}
	return nil
}

// looksLikeHostAndPort is true of "192.0.2.1:443", but not of "::ffff:192.0.2.1".
func looksLikeHostAndPort(word string) bool {
	return strings.Contains(word, ".") && strings.IndexByte(word, ':') > 0
}

func (p *parser) setTime(stamp string, e *Entry) error {
	if stamp != p.lastStamp {
		at, ok := parseTime(stamp)
		if !ok {
			return errNoTime
		}
		p.lastStamp = stamp
		p.lastTime = at
	}
	e.Time = p.lastTime
	e.Coarse = !strings.Contains(stamp, ".")
	return nil
}

func skipSpaces(text string) string {
	for text != "" && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	return text
}

func cutWord(text string) (word, rest string) {
	text = skipSpaces(text)
	for i := range len(text) {
		if text[i] == ' ' || text[i] == '\t' {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// cutQuoted returns the quoted value that opens text, with its escapes left as they are.
func cutQuoted(text string) (value, rest string, err error) {
	text = skipSpaces(text)
	if !strings.HasPrefix(text, `"`) {
		return "", "", errFormat
	}
	from := 1
	for {
		offset := strings.IndexByte(text[from:], '"')
		if offset < 0 {
			return "", "", errCutShort
		}
		quote := from + offset
		if !endsInEscape(text[:quote]) {
			return text[1:quote], text[quote+1:], nil
		}
		from = quote + 1
	}
}

// endsInEscape reports whether text ends in an odd number of backslashes.
func endsInEscape(text string) bool {
	backslashes := len(text) - len(strings.TrimRight(text, `\`))
	return backslashes%2 == 1
}
