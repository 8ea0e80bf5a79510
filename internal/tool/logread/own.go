package logread

import (
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
)

// ownResult matches the values of limit in noren's log. In an application's, that may be a page's size.
var ownResult = regexp.MustCompile(`^(PASSED|(DELAYED|REJECTED|SHED)(_DRY_RUN)?)$`)

// isOwn reports whether a JSON object with such members is a line of noren's access log.
func isOwn(members []member) bool {
	return slices.ContainsFunc(members, func(m member) bool { return m.name == "limit" && ownResult.MatchString(m.value) })
}

func parseOwn(line string, e *Entry) error {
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

	e.reset()
	e.Own = r
	e.Time = r.Time
	e.Addr = r.IP
	e.Method = r.Method
	e.Host = r.Host
	e.Target = r.Path
	e.User = r.User
	e.Status = r.Status
	e.Bytes = r.Bytes
	if r.RequestBytes != nil {
		e.Bytes += *r.RequestBytes
	}

	const maxMilliseconds = 1e9 // keeps an absurd figure from overflowing
	milliseconds := min(max(r.DurationMS, 0), maxMilliseconds)
	e.Duration = time.Duration(milliseconds * float64(time.Millisecond))
	e.Timed = true

	// The record only notes these facts, so rebuild a request that shows them.
	if len(r.Overrides) > 0 {
		e.Target += "?" + url.Values{request.OverrideParameter: r.Overrides}.Encode()
	}
	if r.Preflight {
		e.Header.add("Origin", "null")
		e.Header.add("Access-Control-Request-Method", "GET")
	}
	return nil
}
