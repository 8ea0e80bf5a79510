// Package logread reads the access logs of common servers, in time order.
//
// A line loses its wrappers (wrappers.go), and is split into named values by a format
// string, W3C's columns or JSON. The tables in formats.go say what those names mean.
package logread

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
)

// An Entry is one logged request.
type Entry struct {
	Time     time.Time // of arrival
	Coarse   bool      // the time is in whole seconds
	Duration time.Duration
	Timed    bool // Duration is known

	// If the log has a host name for the caller, Addr is a reserved address that stands for it.
	Addr       netip.Addr
	CallerName string

	Method, Host, Target string
	User                 string
	Header               Values

	Status         int   // 0 if it is not known
	Bytes          int64 // of both bodies, as far as the log has them
	ResponseHeader Values
	Cost           string // under any limit
	Costs          Values // by limit

	// Own is the whole record, if the log is noren's.
	Own *accesslog.Record

	// readOrder numbers the entries of all logs as they are read, to break ties in time.
	readOrder uint64
}

// reset empties the entry, and keeps its buffers.
func (e *Entry) reset() {
	*e = Entry{Header: e.Header[:0], ResponseHeader: e.ResponseHeader[:0], Costs: e.Costs[:0]}
}

// Values is a list in which names and values alternate. *Values implements [request.Header].
type Values []string

// Values returns the first value of that name, if there is one.
func (v *Values) Values(name string) []string {
	pairs := *v
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i] == name {
			return pairs[i+1 : i+2]
		}
	}
	return nil
}

func (v *Values) add(name, value string) {
	if isPresent(value) {
		*v = append(*v, name, value)
	}
}

func (v *Values) remove(name string) {
	for i := len(*v) - 2; i >= 0; i -= 2 {
		if (*v)[i] == name {
			*v = slices.Delete(*v, i, i+2)
		}
	}
}

// isPresent reports whether a log gives a value. Servers write "-" for none.
func isPresent(value string) bool { return value != "" && value != "-" }

var (
	errNoTime    = errors.New("it has no time that can be read; times are year first, as in ISO 8601, or as nginx writes them")
	errNoAddress = errors.New("it has no address or host name of a caller")
	errNoRequest = errors.New("it has no request line or path")
	errMethod    = errors.New("its method is not a word of ASCII letters")
)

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
