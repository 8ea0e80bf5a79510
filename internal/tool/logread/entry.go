// Package logread reads the access logs of common servers, in time order.
package logread

import (
	"errors"
	"net/netip"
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

	headerNames, headerValues []string

	// readOrder numbers the entries of all logs as they are read, to break ties in time.
	readOrder uint64
}

// Values returns a header, if the log has it.
func (e *Entry) Values(name string) []string {
	for i := range e.headerNames {
		if e.headerNames[i] == name {
			return e.headerValues[i : i+1]
		}
	}
	return nil
}

// reset empties the entry, and keeps its buffers.
func (e *Entry) reset() {
	*e = Entry{headerNames: e.headerNames[:0], headerValues: e.headerValues[:0]}
}

func (e *Entry) addHeader(canonicalName, value string) {
	if isPresent(value) {
		e.headerNames = append(e.headerNames, canonicalName)
		e.headerValues = append(e.headerValues, value)
	}
}

// isPresent reports whether a log gives a value. Servers write "-" for none.
func isPresent(value string) bool { return value != "" && value != "-" }

var (
	errNoTime    = errors.New("it has no time that can be read; times are year first, as in ISO 8601, or as nginx writes them")
	errNoAddress = errors.New("it has no client IP address")
	errNoRequest = errors.New("it has no request line or path")
)

// setAddr reads an address with or without a port.
func (e *Entry) setAddr(text string) error {
	if addr, err := netip.ParseAddr(text); err == nil {
		e.Addr = addr
		return nil
	}
	withPort, err := netip.ParseAddrPort(text)
	if err != nil {
		return errNoAddress
	}
	e.Addr = withPort.Addr()
	return nil
}

// setRequest reads "GET /path HTTP/1.1".
func (e *Entry) setRequest(line string) error {
	method, rest, _ := strings.Cut(line, " ")
	e.Method = method
	if i := strings.LastIndexByte(rest, ' '); i >= 0 && isHTTPVersion(rest[i+1:]) {
		rest = rest[:i]
	}
	return e.setTarget(strings.TrimSpace(rest))
}

func isHTTPVersion(word string) bool {
	const prefix = "HTTP/"
	return len(word) >= len(prefix) && strings.EqualFold(word[:len(prefix)], prefix)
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
	e.Target = target
	if !strings.HasPrefix(target, "/") {
		return errNoRequest
	}
	return nil
}
