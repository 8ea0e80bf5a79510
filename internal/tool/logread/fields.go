package logread

import (
	"iter"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// A row is the values of one line. It may have fewer than its layout has columns.
type row struct {
	layout *layout
	values []string
}

func (r row) at(column int) string {
	if column >= len(r.values) {
		return ""
	}
	return strings.TrimSpace(r.values[column])
}

// all yields the values that the line has for a field, the best first.
func (r row) all(f field) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, column := range r.layout.columns[f] {
			if value := r.at(column); isPresent(value) && !yield(value) {
				return
			}
		}
	}
}

func (r row) first(f field) string {
	for value := range r.all(f) {
		return value
	}
	return ""
}

// number returns a field's first value that is a number from 0 to most.
func (r row) number(f field, most float64) (n float64, found bool) {
	for value := range r.all(f) {
		n, err := strconv.ParseFloat(value, 64)
		if err == nil && n >= 0 && n <= most {
			return n, true
		}
	}
	return 0, false
}

// hasTextForNumber reports whether a field that must be a number is something else.
func (r row) hasTextForNumber() bool {
	for _, f := range [...]field{status, bytesSent, bytesReceived, seconds, milliseconds} {
		if strings.TrimLeft(r.first(f), "0123456789.+-") != "" {
			return true
		}
	}
	return false
}

// fill sets an entry from a line's values.
func (p *parser) fill(e *Entry, r row) error {
	e.reset()
	e.fillDuration(r)
	if err := p.fillTime(e, r); err != nil {
		return err
	}
	e.Host = r.first(host)
	e.User = r.first(user)
	for _, header := range r.layout.requestHeaders {
		e.Header.add(header.name, r.at(header.column))
	}
	if err := e.fillCaller(r); err != nil {
		return err
	}
	e.fillResponse(r)
	if err := e.fillRequest(r); err != nil {
		return err
	}
	if strings.ContainsFunc(e.Method, isForeignToMethods) {
		return errMethod
	}
	return nil
}

func isForeignToMethods(c rune) bool {
	isLetter := c < utf8.RuneSelf && unicode.IsLetter(c)
	return !isLetter && c != '-' && c != '_'
}

const maxDuration = 24 * time.Hour

var durationUnits = [...]struct {
	field field
	unit  time.Duration
}{
	{field: seconds, unit: time.Second},
	{field: milliseconds, unit: time.Millisecond},
	{field: nanoseconds, unit: time.Nanosecond},
}

func (e *Entry) fillDuration(r row) {
	for _, d := range durationUnits {
		if n, found := r.number(d.field, float64(maxDuration/d.unit)); found {
			e.Duration = time.Duration(n * float64(d.unit))
			e.Timed = true
			return
		}
	}
	for value := range r.all(durationWithUnit) {
		if d, err := time.ParseDuration(value); err == nil && d > 0 {
			e.Duration = min(d, maxDuration)
			e.Timed = true
			return
		}
	}
}

// fillTime sets the arrival. Most servers log when a request ended, so that is moved back
// by the duration, unless it is only in whole seconds.
func (p *parser) fillTime(e *Entry, r row) error {
	for stamp := range r.all(arrivalTime) {
		if p.setTime(e, stamp) {
			return nil
		}
	}
	for stamp := range r.all(endTime) {
		if isTimeOfDay(stamp) {
			stamp = r.first(date) + " " + stamp
		}
		if !p.setTime(e, stamp) {
			continue
		}
		if !e.Coarse {
			e.Time = e.Time.Add(-e.Duration)
		}
		return nil
	}
	return errNoTime
}

func isTimeOfDay(stamp string) bool {
	colon := strings.IndexByte(stamp, ':')
	return colon == 1 || colon == 2
}

func (p *parser) setTime(e *Entry, stamp string) bool {
	if stamp != p.lastStamp {
		at, ok := parseTime(stamp)
		if !ok {
			return false
		}
		p.lastStamp = stamp
		p.lastTime = at
	}
	e.Time = p.lastTime
	e.Coarse = e.Time.Nanosecond() == 0 && !strings.Contains(stamp, ".")
	return true
}

func (e *Entry) fillCaller(r row) error {
	if text := r.first(leadingFields); text != "" {
		return e.setLeadingFields(text)
	}
	withPort := r.first(addressAndPort)
	if colon := strings.LastIndexByte(withPort, ':'); colon > 0 && e.setCaller(withPort[:colon]) {
		return nil
	}
	for value := range r.all(address) {
		if e.setCaller(value) {
			return nil
		}
	}
	return errNoAddress
}

func (e *Entry) fillRequest(r row) error {
	e.Method = r.first(method)
	if text := r.first(target); text != "" {
		return e.setTarget(withQuery(text, r))
	}
	if line := r.first(requestLine); strings.Contains(line, " ") {
		return e.setRequest(line)
	}
	return e.setTarget(withQuery(escapeAgain(r.first(path)), r))
}

func withQuery(target string, r row) string {
	text := strings.TrimPrefix(r.first(query), "?")
	if text == "" || strings.Contains(target, "?") {
		return target
	}
	return target + "?" + text
}

var percentOrHash = regexp.MustCompile(`%([[:xdigit:]]{2})?|#`)

// escapeAgain escapes what can be in a path only because the server has decoded it.
func escapeAgain(path string) string {
	if !strings.ContainsAny(path, "%#") {
		return path
	}
	return percentOrHash.ReplaceAllStringFunc(path, func(found string) string {
		switch found {
		case "%":
			return "%25"
		case "#":
			return "%23"
		default:
			return found
		}
	})
}

func (e *Entry) fillResponse(r row) {
	const maxStatus, maxBytes = 999, 1e15
	code, _ := r.number(status, maxStatus)
	e.Status = int(code)
	sent, _ := r.number(bytesSent, maxBytes)
	received, _ := r.number(bytesReceived, maxBytes)
	e.Bytes = int64(sent + received)

	e.Cost = r.first(cost)
	for _, limit := range r.layout.costs {
		e.Costs.add(limit.name, r.at(limit.column))
	}
	for _, header := range r.layout.responseHeaders {
		e.ResponseHeader.add(header.name, r.at(header.column))
	}
}
