package engine

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule/key"
)

// Answer makes the verdict one that the front door answers itself, with a
// problem document. Detail is a sentence of ours, never a caller's text.
func (v *Verdict) Answer(status int, detail string) {
	v.Status, v.detail = status, detail
}

// refuseMethod answers with 405, and lists the allowed methods.
func (v *Verdict) refuseMethod(allowed, detail string) {
	v.allowed = allowed
	v.Answer(http.StatusMethodNotAllowed, detail)
}

// RefuseEcho is for a front door that adds headers of its own, which may be secrets.
// It answers a request whose response might show them to the caller.
func (v *Verdict) RefuseEcho() {
	if v.Status == 0 && v.Subject.AsksForEcho() {
		v.refuseMethod("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS", "TRACE is not forwarded.")
	}
}

// AnswerUnavailable is [Verdict.Answer] for a 503 that may be over in a moment.
func (v *Verdict) AnswerUnavailable(detail string) {
	v.retryAfter = time.Second
	v.Answer(http.StatusServiceUnavailable, detail)
}

// refusedByLimit reports whether the answer is that of a limit without room.
func (v *Verdict) refusedByLimit() bool { return v.Status != 0 && v.detail == "" && v.document == nil }

// Headers sets f to the fields that the response must carry, as of now.
func (v *Verdict) Headers(f *header.Fields, now time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	f.Reset()
	if headline := v.showAllowances(f); headline >= 0 {
		for _, dialect := range v.engine.rules.Dialects {
			dialect.Write(f, now, v.shown, headline)
		}
	}
	v.corsHeaders(f)
	if v.Status == 0 {
		return
	}
	if v.retryAfter > 0 && v.retryAfter != noren.Never {
		f.AddInt("Retry-After", header.Seconds(v.retryAfter))
		if v.refusedByLimit() && v.By.RetryAfterHeader != "" {
			f.SetInt(v.By.RetryAfterHeader, header.Seconds(v.retryAfter))
		}
	}
	switch {
	case v.refusedByLimit():
	case v.Status == http.StatusUnauthorized:
		f.Add("WWW-Authenticate", v.lack.challenge(v.engine.rules.Identity.Place))
	case v.Status == http.StatusMethodNotAllowed:
		f.Add("Allow", v.allowed)
	}
	f.Add("Cache-Control", "no-store")
	f.Add("Content-Type", v.contentType())
}

// showAllowances lists what the caller may see, and adds the limits' own fields
// to f. It returns the index of the limit that refused, else of the one that
// allows the fewest further requests.
func (v *Verdict) showAllowances(f *header.Fields) (headline int) {
	v.shown, headline = v.shown[:0], -1
	for i := range v.charges {
		c := &v.charges[i]
		if c.limit.DryRun || v.decision(c).Unchecked {
			continue
		}
		a := v.allowance(c)
		if name := c.limit.LimitHeader; name != "" {
			f.SetInt(name, a.Decision.Limit)
		}
		if name := c.limit.RemainingHeader; name != "" {
			f.SetInt(name, a.Decision.Remaining)
		}
		if c.limit.Key.Has(key.Global) && !v.refuses(c) {
			continue
		}
		if v.refusedByLimit() && c.limit == v.By || !v.refusedByLimit() && (headline < 0 || tighter(&a, &v.shown[headline])) {
			headline = len(v.shown)
		}
		v.shown = append(v.shown, a)
	}
	return headline
}

func (v *Verdict) allowance(c *charge) header.Allowance {
	op := &v.ops[c.op]
	return header.Allowance{
		Name: c.limit.HeaderName, Unit: c.limit.unit(), Limit: &op.Limit, Cost: op.Cost,
		Decision: v.decision(c), DecidedAt: v.decidedAt[c.op],
	}
}

func tighter(a, b *header.Allowance) bool {
	further := func(a *header.Allowance) int64 {
		if a.Unit == header.ConcurrentRequests {
			return math.MaxInt64 // slots come back, so they put no end to further requests
		}
		return a.Decision.Remaining / max(1, a.Cost)
	}
	return further(a) < further(b) || further(a) == further(b) && a.Decision.ResetAfter > b.Decision.ResetAfter
}

// corsHeaders lets a page of an allowed origin read the limits. Whether it may
// read a forwarded response at all is for the upstream to say.
func (v *Verdict) corsHeaders(f *header.Fields) {
	allowed := v.engine.rules.CORSOrigins
	if len(allowed) == 0 {
		return
	}
	f.Add("Vary", "Origin")
	origin, _ := v.Subject.HeaderValue("Origin")
	named := slices.Contains(allowed, origin)
	if origin == "" || !named && !slices.Contains(allowed, "*") {
		return
	}
	f.Add("Access-Control-Expose-Headers", v.engine.exposed)
	if v.document != nil && v.Subject.IsPreflight() {
		f.Add("Access-Control-Allow-Headers", strings.Join(v.Subject.Header.Values("Access-Control-Request-Headers"), ", "))
	}
	switch {
	case v.Status == 0:
	case named:
		f.Add("Access-Control-Allow-Origin", origin)
		f.Add("Access-Control-Allow-Credentials", "true")
	default:
		f.Add("Access-Control-Allow-Origin", "*")
	}
}

func (v *Verdict) contentType() string {
	switch {
	case v.document != nil:
		return "application/json"
	case !v.refusedByLimit() || v.By.Body == "":
		return "application/problem+json"
	case json.Valid([]byte(v.By.Body)):
		return "application/json"
	default:
		return "text/plain; charset=utf-8"
	}
}

const problemTypes = "https://iana.org/assignments/http-problem-types#"

// AppendBody adds the body of the verdict's answer to dst. All that it quotes is
// printable ASCII, for which Go's quoting is JSON's.
func (v *Verdict) AppendBody(dst []byte) []byte {
	if v.document != nil {
		return append(dst, v.document...)
	}
	refused := v.refusedByLimit()
	if refused && v.By.Body != "" {
		return append(dst, v.By.Body...)
	}
	problemType := "about:blank"
	if refused && v.Status == http.StatusServiceUnavailable {
		problemType = problemTypes + "temporary-reduced-capacity"
	} else if refused {
		problemType = problemTypes + "quota-exceeded"
	}
	dst = append(append(dst, `{"type":"`...), problemType...)
	dst = append(append(dst, `","title":"`...), http.StatusText(v.Status)...)
	dst = strconv.AppendInt(append(dst, `","status":`...), int64(v.Status), 10)
	dst = append(v.appendDetail(append(dst, `,"detail":"`...)), '"')
	if v.Result == Rejected && v.By != nil {
		dst = append(append(dst, `,"violated-policies":[`...), v.By.HeaderName.Quoted()...)
		for i := range v.charges {
			if c := &v.charges[i]; c.limit != v.By && !c.limit.DryRun && v.refuses(c) {
				dst = append(append(dst, ','), c.limit.HeaderName.Quoted()...)
			}
		}
		dst = append(dst, ']')
	}
	return append(dst, "}\n"...)
}

// Detail says in a sentence why the front door answers the request itself.
func (v *Verdict) Detail() string { return string(v.appendDetail(nil)) }

// appendDetail adds the sentence, escaped as for a JSON string.
func (v *Verdict) appendDetail(dst []byte) []byte {
	switch {
	case !v.refusedByLimit():
		quoted := strconv.Quote(v.detail)
		return append(dst, quoted[1:len(quoted)-1]...)
	case v.retryAfter == noren.Never:
		return append(dst, "The limit has no room for this request, and waiting will not help."...)
	}
	d := v.decision(v.longestRefusal(false))
	switch {
	case d.Banned:
		dst = append(dst, "The limit was exceeded, and the caller is banned for now."...)
	case d.Busy:
		dst = append(dst, "Too many requests are in progress."...)
	case v.By.Kind == Rate:
		dst = append(dst, "The limit is used up."...)
	default:
		dst = append(dst, "The quota is used up."...)
	}
	dst = strconv.AppendInt(append(dst, " Try again in "...), header.Seconds(v.retryAfter), 10)
	return append(dst, " s."...)
}

func (l lack) describe(place identity.KeyPlace) string {
	if l.part.FromToken() {
		return "This request needs a valid bearer token with the claim " + cmp.Or(l.part.Name, "sub") + "."
	}
	if l.part.FromCredentials() {
		return "This request needs a known API key in " + place.String() + "."
	}
	return "This request needs the " + strings.Replace(l.part.String(), ":", " ", 1) + "."
}

func (l lack) challenge(place identity.KeyPlace) string {
	if l.part.FromToken() || l.part.FromCredentials() && place == (identity.KeyPlace{}) || *l.part == (key.Part{Kind: key.Header, Name: "Authorization"}) {
		return "Bearer"
	}
	return "ApiKey"
}
