// Package logread reads the access logs of common servers, in time order.
package logread

import (
	"errors"
	"math"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
)

// An Entry is one logged request. It is also that request's [request.Header].
type Entry struct {
	Time     time.Time // of arrival
	Coarse   bool      // the time is in whole seconds
	Duration time.Duration
	Timed    bool // Duration is known

	Addr                 netip.Addr
	Method, Host, Target string
	User                 string
	Status               int
	Bytes                int64

	// Own is the whole record, if the log is noren's.
	Own *accesslog.Record

	names, values []string // of headers
	order         uint64   // among all lines read
}

// Values returns a header, if the log has it.
func (e *Entry) Values(name string) []string {
	for i := range e.names {
		if e.names[i] == name {
			return e.values[i : i+1]
		}
	}
	return nil
}

func (e *Entry) reset() { *e = Entry{names: e.names[:0], values: e.values[:0]} }

func (e *Entry) addHeader(canonicalName, value string) {
	if value != "" && value != "-" {
		e.names, e.values = append(e.names, canonicalName), append(e.values, value)
	}
}

var (
	errNoTime    = errors.New("it has no time that can be read; times are year first, as in ISO 8601, or as nginx writes them")
	errNoAddress = errors.New("it has no client IP address")
	errNoRequest = errors.New("it has no request line or path")
)

func (e *Entry) setAddr(text string) error {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		withPort, err := netip.ParseAddrPort(text)
		if addr = withPort.Addr(); err != nil {
			return errNoAddress
		}
	}
	e.Addr = addr
	return nil
}

// setRequest reads "GET /path HTTP/1.1".
func (e *Entry) setRequest(line string) error {
	method, rest, _ := strings.Cut(line, " ")
	if i := strings.LastIndexByte(rest, ' '); i >= 0 && len(rest) > i+5 && strings.EqualFold(rest[i+1:i+6], "HTTP/") {
		rest = rest[:i]
	}
	e.Method = method
	return e.setTarget(strings.TrimSpace(rest))
}

// logEscapes turns what servers write for odd bytes into what a URL has for them.
var logEscapes = strings.NewReplacer(`\x`, "%", `\"`, "%22", `\\`, "%5C", " ", "%20")

func (e *Entry) setTarget(target string) error {
	if target == "*" {
		target = "/"
	} else if strings.IndexByte(target, '\\') >= 0 || strings.IndexByte(target, ' ') >= 0 {
		target = logEscapes.Replace(target)
	}
	if !strings.HasPrefix(target, "/") {
		e.Host, target = request.SplitURL(target)
	}
	if e.Target = target; !strings.HasPrefix(target, "/") {
		return errNoRequest
	}
	return nil
}

const commonTime = "02/Jan/2006:15:04:05 -0700"

var timeLayouts = []string{
	time.RFC3339, commonTime, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05",
	"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05 -0700", "2006-01-02 15:04:05", "2006/01/02 15:04:05",
}

// parseTime takes a time without a zone for UTC, and tells a Unix time's unit by
// its size.
func parseTime(text string) (at time.Time, ok bool) {
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		for n >= 1e11 && !math.IsInf(n, 0) {
			n /= 1000
		}
		at = time.UnixMicro(int64(math.Round(n * 1e6)))
	} else {
		for _, layout := range timeLayouts {
			if at, err = time.Parse(layout, strings.Trim(text, "[]")); err == nil {
				break
			}
		}
	}
	return at, at.Year() >= 1990 && at.Year() <= 2100
}

// fields are a line's values, by names in lower case.
type fields map[string]string

func (f fields) first(names ...string) string {
	for _, name := range names {
		if value := strings.TrimSpace(f[name]); value != "" && value != "-" {
			return value
		}
	}
	return ""
}

// fill reads the names that nginx, Caddy, Traefik and W3C logs use.
func (e *Entry) fill(f fields) error {
	stamp := f.first("startutc", "msec", "ts", "time_iso8601", "time_local", "@timestamp", "timestamp", "time")
	if date := f.first("date"); date != "" && len(stamp) < len("2006-01-02 15") {
		stamp = strings.TrimSpace(date + " " + stamp)
	}
	var ok bool
	if e.Time, ok = parseTime(stamp); !ok {
		return errNoTime
	}
	e.Coarse = e.Time.Nanosecond() == 0 && !strings.Contains(stamp, ".")
	if err := e.setAddr(f.first("client_ip", "clienthost", "c-ip", "remote_addr", "remote_ip", "clientaddr", "ip")); err != nil {
		return err
	}
	e.Host = f.first("host", "http_host", "requesthost", "cs-host", "server_name")
	if err := e.fillRequest(f); err != nil {
		return err
	}
	e.User = f.first("remote_user", "user_id", "clientusername", "cs-username", "user")
	e.Status = int(number(f.first("status", "downstreamstatus", "sc-status")))
	e.Bytes = int64(number(f.first("body_bytes_sent", "bytes_sent", "size", "downstreamcontentsize", "sc-bytes", "bytes")) +
		number(f.first("bytes_read", "requestcontentsize", "cs-bytes")))
	e.fillDuration(f)

	for name, value := range f {
		if header, ok := headerOf(name); ok {
			e.addHeader(header, value)
		}
	}
	return nil
}

func number(text string) float64 {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n >= 0 && n <= 1e15 {
		return n
	}
	return 0
}

// decodedPath escapes what a server has decoded before logging it.
var decodedPath = strings.NewReplacer("%", "%25", "#", "%23", "?", "%3F")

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
		target = decodedPath.Replace(stem)
	}
	if query := f.first("args", "query_string", "cs-uri-query"); query != "" && !strings.Contains(target, "?") {
		target += "?" + query
	}
	return e.setTarget(target)
}

// fillDuration also moves the time back to the request's arrival, for the servers
// that log its end, if the time is fine enough for that to be of use.
func (e *Entry) fillDuration(f fields) {
	_, isTraefik := f["startutc"]
	for name, unit := range map[string]time.Duration{"request_time": time.Second, "time-taken": time.Millisecond, "duration": time.Second} {
		if text := f.first(name); text != "" {
			if isTraefik {
				unit = time.Nanosecond
			}
			e.Duration, e.Timed = time.Duration(min(number(text)*float64(unit), float64(24*time.Hour))), true
		}
	}
	if !isTraefik && !e.Coarse {
		e.Time = e.Time.Add(-e.Duration)
	}
}

func headerOf(field string) (name string, ok bool) {
	if name, ok = strings.CutPrefix(field, "http_"); !ok {
		if name, ok = strings.CutPrefix(field, "cs("); !ok {
			name, ok = strings.CutPrefix(field, "request_")
			ok = ok && (strings.Contains(name, "-") || name == "authorization" || name == "cookie")
		}
	}
	if !ok {
		return "", false
	}
	return http.CanonicalHeaderKey(strings.ReplaceAll(strings.TrimSuffix(name, ")"), "_", "-")), true
}
