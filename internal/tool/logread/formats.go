package logread

import (
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
)

var (
	errDirective = errors.New("a comment or a directive")
	errFormat    = errors.New("it is not in a known format; for a custom one, give --format")
	errCutShort  = errors.New("it is cut short")
)

// A parser reads the lines of one file, each in whatever format it is.
type parser struct {
	custom  *Format
	columns []string // of a W3C log

	// Neighbouring lines share their time.
	lastStamp string
	lastTime  time.Time
}

func (p *parser) parse(line string, e *Entry) error {
	switch {
	case p.custom != nil:
		return p.custom.parse(line, e)
	case line[0] == '{':
		return parseJSON(line, e)
	case line[0] == '#':
		if names, ok := strings.CutPrefix(strings.ToLower(line), "#fields:"); ok {
			p.columns = strings.Fields(names)
		}
		return errDirective
	case p.columns != nil:
		return p.parseW3C(line, e)
	default:
		return p.parseCombined(line, e)
	}
}

// parseCombined reads the common and combined formats, with or without a virtual
// host before them and more fields after.
func (p *parser) parseCombined(line string, e *Entry) error {
	open := strings.IndexByte(line, '[')
	if open == 0 { // an address in brackets
		open = 1 + strings.IndexByte(line[1:], '[')
	}
	stamp, rest, closed := strings.Cut(line[open+1:], "]")
	if open <= 0 || !closed {
		return errFormat
	}
	first, who := cutWord(line[:open])
	if err := e.setAddr(first); err != nil || strings.Contains(first, ".") && strings.Contains(first, ":") && !strings.HasPrefix(first, ":") {
		if second, others := cutWord(who); e.setAddr(second) == nil {
			e.Host, who = first, others
		} else if err != nil {
			return errNoAddress
		}
	}
	if _, user := cutWord(who); strings.TrimSpace(user) != "-" {
		e.User = strings.TrimSpace(user)
	}

	if stamp != p.lastStamp {
		at, ok := parseTime(stamp)
		if !ok {
			return errNoTime
		}
		p.lastStamp, p.lastTime = stamp, at
	}
	e.Time, e.Coarse = p.lastTime, !strings.Contains(stamp, ".")

	requestLine, rest, err := cutQuoted(rest)
	if err != nil {
		return err
	}
	status, rest := cutWord(rest)
	size, rest := cutWord(rest)
	if e.Status, err = strconv.Atoi(status); err != nil || size == "" {
		return errCutShort
	}
	if size != "-" {
		e.Bytes, _ = strconv.ParseInt(size, 10, 64)
	}
	// nginx's own default format adds the third.
	for _, header := range [...]string{"Referer", "User-Agent", "X-Forwarded-For"} {
		var value string
		if value, rest, err = cutQuoted(rest); errors.Is(err, errCutShort) {
			return err
		}
		e.addHeader(header, value)
	}
	return e.setRequest(requestLine)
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

func cutQuoted(text string) (value, rest string, err error) {
	if text = skipSpaces(text); !strings.HasPrefix(text, `"`) {
		return "", "", errFormat
	}
	for end := 1; ; end++ {
		next := strings.IndexByte(text[end:], '"')
		if next < 0 {
			return "", "", errCutShort
		}
		end += next
		backslashes := 0
		for text[end-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return text[1:end], text[end+1:], nil
		}
	}
}

func (p *parser) parseW3C(line string, e *Entry) error {
	values := strings.Fields(line)
	if len(values) != len(p.columns) {
		return errors.New("it has not as many values as #Fields has names")
	}
	f := make(fields, len(values))
	for i, name := range p.columns {
		f[name] = values[i]
	}
	return e.fill(f)
}

func parseJSON(line string, e *Entry) error {
	var members map[string]json.RawMessage
	if json.Unmarshal([]byte(line), &members) != nil {
		return errors.New("it is not one whole JSON object")
	}
	if members["limit"] != nil && members["duration_ms"] != nil {
		return parseOwn(line, e)
	}
	f := make(fields, len(members))
	f.add("", members, 0)
	return e.fill(f)
}

// add flattens Caddy's request, and its headers.
func (f fields) add(prefix string, members map[string]json.RawMessage, depth int) {
	for name, raw := range members {
		name = strings.ToLower(strings.TrimSpace(name))
		var text string
		var list []string
		var inner map[string]json.RawMessage
		switch {
		case raw[0] == '{':
			if depth < 2 && (name == "request" || name == "headers") && json.Unmarshal(raw, &inner) == nil {
				f.add(map[string]string{"headers": "http_"}[name], inner, depth+1)
			}
		case raw[0] == '[':
			if json.Unmarshal(raw, &list) == nil && len(list) > 0 && list[0] != "REDACTED" {
				f[prefix+name] = strings.Join(list, ", ")
			}
		case json.Unmarshal(raw, &text) == nil:
			f[prefix+name] = text
		default:
			f[prefix+name] = string(raw)
		}
	}
}

func parseOwn(line string, e *Entry) error {
	r := new(accesslog.Record)
	if json.Unmarshal([]byte(line), r) != nil {
		return errors.New("it looks like a line of noren's, but one of its values is not as noren writes it")
	}
	if r.Time.Year() < 1990 || r.Time.Year() > 2100 {
		return errNoTime
	}
	if !r.IP.IsValid() {
		return errNoAddress
	}
	e.Own, e.Time, e.Addr, e.Method, e.Host, e.Target = r, r.Time, r.IP, r.Method, r.Host, r.Path
	e.User, e.Status, e.Bytes = r.User, r.Status, r.Bytes
	e.Duration, e.Timed = time.Duration(min(max(r.DurationMS, 0), 1e9)*float64(time.Millisecond)), true
	if len(r.Overrides) > 0 {
		e.Target += "?" + url.Values{request.OverrideParameter: r.Overrides}.Encode()
	}
	if r.Preflight {
		e.addHeader("Origin", "null")
		e.addHeader("Access-Control-Request-Method", "GET")
	}
	if r.Path == "" {
		return errNoRequest
	}
	return nil
}

// A Format is an nginx log_format.
type Format struct {
	pattern *regexp.Regexp
	names   []string
}

var (
	formatVariable  = regexp.MustCompile(`\$(\w+)|\$\{(\w+)\}`)
	formatDirective = regexp.MustCompile(`^\s*(log_format\s+\w+\s+(escape=\w+\s+)?)?('[^']*'\s*)+;?\s*$`)
	formatPiece     = regexp.MustCompile(`'([^']*)'`)
)

// ParseFormat reads the string of a log_format, or the whole directive.
func ParseFormat(text string) (*Format, error) {
	if formatDirective.MatchString(text) {
		pieces := formatPiece.FindAllStringSubmatch(text, -1)
		text = ""
		for _, piece := range pieces {
			text += piece[1]
		}
	}
	f, present := &Format{}, fields{}
	text = strings.ReplaceAll(strings.TrimSpace(text), `\t`, "\t")
	literals, pattern := formatVariable.Split(text, -1), "^"
	for i, variable := range formatVariable.FindAllStringSubmatch(text, -1) {
		name := strings.ToLower(variable[1] + variable[2])
		value := `((?:\\.|.)*?)`
		if name == "time_local" {
			value = `(\S+ \S+?)`
		}
		f.names, present[name], pattern = append(f.names, name), name, pattern+regexp.QuoteMeta(literals[i])+value
	}
	if present.first("msec", "time_iso8601", "time_local") == "" || present.first("remote_addr") == "" || present.first("request", "request_uri", "uri") == "" {
		return nil, errors.New("it needs $remote_addr, a time such as $time_local, and $request or $request_uri; put it in single quotes, or the shell takes the variables out")
	}
	var err error
	f.pattern, err = regexp.Compile(pattern + regexp.QuoteMeta(literals[len(literals)-1]) + "$")
	return f, err
}

func (f *Format) parse(line string, e *Entry) error {
	values := f.pattern.FindStringSubmatch(line)
	if values == nil {
		return errors.New("it does not fit --format")
	}
	found := make(fields, len(f.names))
	for i, name := range f.names {
		found[name] = values[i+1]
	}
	return e.fill(found)
}
