package logread

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// fields are the values of a line whose format names them, by names in lower case.
type fields map[string]string

// first returns the value of the first of the named fields that has one, or "".
func (f fields) first(names ...string) string {
	for _, name := range names {
		if value := strings.TrimSpace(f[name]); isPresent(value) {
			return value
		}
	}
	return ""
}

// number is [fields.first] for a number. It returns 0 for one that is malformed or absurd.
func (f fields) number(names ...string) float64 {
	n, err := strconv.ParseFloat(f.first(names...), 64)
	if err == nil && n >= 0 && n <= 1e15 {
		return n
	}
	return 0
}

// fill sets the entry from the names that nginx, Caddy, Traefik and W3C logs use.
func (e *Entry) fill(f fields) error {
	if err := e.fillTime(f); err != nil {
		return err
	}
	addr := f.first("client_ip", "clienthost", "c-ip", "remote_addr", "remote_ip", "clientaddr", "ip")
	if err := e.setAddr(addr); err != nil {
		return err
	}
	e.Host = f.first("host", "http_host", "requesthost", "cs-host", "server_name")
	if err := e.fillRequest(f); err != nil {
		return err
	}
	e.User = f.first("remote_user", "user_id", "clientusername", "cs-username", "user")
	e.Status = int(f.number("status", "downstreamstatus", "sc-status"))
	sent := f.number("body_bytes_sent", "bytes_sent", "size", "downstreamcontentsize", "sc-bytes", "bytes")
	received := f.number("bytes_read", "requestcontentsize", "cs-bytes")
	e.Bytes = int64(sent + received)
	e.fillDuration(f)

	for name, value := range f {
		if header, ok := headerOf(name); ok {
			e.addHeader(header, value)
		}
	}
	return nil
}

func (e *Entry) fillTime(f fields) error {
	stamp := f.first("startutc", "msec", "ts", "time_iso8601", "time_local", "@timestamp", "timestamp", "time")
	// W3C logs have the date and the time of day in separate fields.
	lacksDate := len(stamp) < len("2006-01-02 15")
	if date := f.first("date"); date != "" && lacksDate {
		stamp = strings.TrimSpace(date + " " + stamp)
	}
	at, ok := parseTime(stamp)
	if !ok {
		return errNoTime
	}
	e.Time = at
	e.Coarse = at.Nanosecond() == 0 && !strings.Contains(stamp, ".")
	return nil
}

// pathEscapes escapes a path again that a server decoded before logging it.
var pathEscapes = strings.NewReplacer("%", "%25", "#", "%23", "?", "%3F")

func (e *Entry) fillRequest(f fields) error {
	e.Method = f.first("request_method", "requestmethod", "cs-method", "method")
	if target := f.first("request_uri", "requestpath", "cs-uri"); target != "" {
		return e.setTarget(target)
	}
	if line := f.first("request"); strings.Contains(line, " ") {
		return e.setRequest(line)
	}
	target := f.first("uri", "path", "url", "request")
	if stem := f.first("cs-uri-stem"); stem != "" {
		target = pathEscapes.Replace(stem)
	}
	query := f.first("args", "query_string", "cs-uri-query")
	if query != "" && !strings.Contains(target, "?") {
		target += "?" + query
	}
	return e.setTarget(target)
}

// durationFields are in order of preference. The last has the vaguest name, and in a
// custom format may be in any unit.
var durationFields = []struct {
	name string
	unit time.Duration
}{
	{name: "request_time", unit: time.Second},    // nginx
	{name: "time-taken", unit: time.Millisecond}, // W3C
	{name: "duration", unit: time.Second},        // Caddy
}

const maxDuration = 24 * time.Hour

// fillDuration sets the duration. Most servers log when a request ended, so it also
// moves the time back to the arrival, unless the time is only in whole seconds.
func (e *Entry) fillDuration(f fields) {
	_, isTraefik := f["startutc"] // Traefik logs the arrival, and durations in nanoseconds
	for _, field := range durationFields {
		if f.first(field.name) == "" {
			continue
		}
		unit := field.unit
		if isTraefik {
			unit = time.Nanosecond
		}
		nanoseconds := f.number(field.name) * float64(unit)
		e.Duration = time.Duration(min(nanoseconds, float64(maxDuration)))
		e.Timed = true
		break
	}
	if !isTraefik && !e.Coarse {
		e.Time = e.Time.Add(-e.Duration)
	}
}

// headerOf returns the canonical name of the request header that a field holds, if any.
func headerOf(field string) (string, bool) {
	if name, ok := strings.CutPrefix(field, "http_"); ok { // nginx
		return canonicalHeader(name), true
	}
	if name, ok := strings.CutPrefix(field, "cs("); ok { // W3C
		return canonicalHeader(name), true
	}
	// Traefik's prefix also begins fields that are not headers, such as nginx's request_time.
	name, ok := strings.CutPrefix(field, "request_")
	looksLikeHeader := strings.Contains(name, "-") || name == "authorization" || name == "cookie"
	if ok && looksLikeHeader {
		return canonicalHeader(name), true
	}
	return "", false
}

func canonicalHeader(name string) string {
	name = strings.TrimSuffix(name, ")")
	name = strings.ReplaceAll(name, "_", "-")
	return http.CanonicalHeaderKey(name)
}
