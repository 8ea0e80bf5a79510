package logread

import (
	"encoding/json"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
)

type jsonObject map[string]json.RawMessage

func parseJSON(line string, e *Entry) error {
	var object jsonObject
	if err := json.Unmarshal([]byte(line), &object); err != nil {
		return errors.New("it is not one whole JSON object")
	}
	isNorens := object["limit"] != nil && object["duration_ms"] != nil
	if isNorens {
		return parseNorenRecord(line, e)
	}
	f := make(fields, len(object))
	f.addObject("", object, 0)
	return e.fill(f)
}

// addObject adds the members of an object, with prefix before their names. depth is 0
// for the object that is the whole line.
func (f fields) addObject(prefix string, object jsonObject, depth int) {
	for name, raw := range object {
		name = strings.ToLower(strings.TrimSpace(name))
		switch raw[0] {
		case '{':
			f.addNested(name, raw, depth+1)
		case '[':
			f.addList(prefix+name, raw)
		default:
			f[prefix+name] = scalarText(raw)
		}
	}
}

// addNested flattens Caddy's "request", and the "headers" in it. It ignores any other object.
func (f fields) addNested(name string, raw json.RawMessage, depth int) {
	const maxDepth = 2
	if depth > maxDepth {
		return
	}
	var prefix string
	switch name {
	case "request":
	case "headers":
		prefix = "http_" // as nginx names them
	default:
		return
	}
	var object jsonObject
	if err := json.Unmarshal(raw, &object); err == nil {
		f.addObject(prefix, object, depth)
	}
}

// addList adds the lines of a header, unless Caddy has hidden them.
func (f fields) addList(name string, raw json.RawMessage) {
	var list []string
	err := json.Unmarshal(raw, &list)
	if err == nil && len(list) > 0 && list[0] != "REDACTED" {
		f[name] = strings.Join(list, ", ")
	}
}

// scalarText returns a string without its quotes, and a number or a boolean as it is written.
func scalarText(raw json.RawMessage) string {
	var text string
	if err := json.Unmarshal(raw, &text); err != nil {
		return string(raw)
	}
	return text
}

// parseNorenRecord reads a line of noren's own access log.
func parseNorenRecord(line string, e *Entry) error {
	r := new(accesslog.Record)
	if err := json.Unmarshal([]byte(line), r); err != nil {
		return errors.New("it looks like a line of noren's, but one of its values is not as noren writes it")
	}
	switch {
	case !isPlausible(r.Time):
		return errNoTime
	case !r.IP.IsValid():
		return errNoAddress
	case r.Path == "":
		return errNoRequest
	}

	e.Own = r
	e.Time = r.Time
	e.Addr = r.IP
	e.Method = r.Method
	e.Host = r.Host
	e.Target = r.Path
	e.User = r.User
	e.Status = r.Status
	e.Bytes = r.Bytes

	const maxMilliseconds = 1e9 // keeps an absurd figure from overflowing
	milliseconds := min(max(r.DurationMS, 0), maxMilliseconds)
	e.Duration = time.Duration(milliseconds * float64(time.Millisecond))
	e.Timed = true

	// The record only notes these facts, so rebuild a request that shows them.
	if len(r.Overrides) > 0 {
		e.Target += "?" + url.Values{request.OverrideParameter: r.Overrides}.Encode()
	}
	if r.Preflight {
		e.addHeader("Origin", "null")
		e.addHeader("Access-Control-Request-Method", "GET")
	}
	return nil
}
