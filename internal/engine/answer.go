package engine

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/key"
)

// Answer makes the verdict one that the front door answers itself, with a
// problem document. Detail is a sentence of ours, never a caller's text.
func (v *Verdict) Answer(status int, detail string) {
	v.Status, v.detail = status, detail
}

// refusedByLimit reports whether the answer is that of a limit without room.
func (v *Verdict) refusedByLimit() bool { return v.Status != 0 && v.detail == "" }

// Headers sets f to the fields that the response must carry.
func (v *Verdict) Headers(f *header.Fields) {
	f.Reset()
	if headline := v.showAllowances(); headline >= 0 {
		for _, dialect := range v.engine.rules.Dialects {
			dialect.Write(f, v.Time, v.shown, headline)
		}
	}
	v.corsHeaders(f)
	if v.Status == 0 {
		return
	}
	if v.retryAfter > 0 && v.retryAfter != noren.Never {
		f.AddInt("Retry-After", header.Seconds(v.retryAfter))
	}
	if v.Status == http.StatusUnauthorized && !v.refusedByLimit() {
		f.Add("WWW-Authenticate", v.lack.challenge(v.engine.rules.Identity.Place))
	}
	f.Add("Cache-Control", "no-store")
	f.Add("Content-Type", v.contentType())
}

// showAllowances lists what the caller may see, and returns the index of the
// limit that refused, else of the one that allows the fewest further requests.
func (v *Verdict) showAllowances() (headline int) {
	v.shown, headline = v.shown[:0], -1
	for i := range v.charges {
		c := &v.charges[i]
		if c.limit.DryRun || c.limit.Key.Has(key.Global) && !v.refuses(c) {
			continue
		}
		a := header.Allowance{Name: c.limit.HeaderName, Limit: c.numbers, Decision: v.decision(c), Cost: v.ops[c.op].Cost}
		if v.refusedByLimit() && c.limit == v.By || !v.refusedByLimit() && (headline < 0 || tighter(a, v.shown[headline])) {
			headline = len(v.shown)
		}
		v.shown = append(v.shown, a)
	}
	return headline
}

func tighter(a, b header.Allowance) bool {
	left, right := a.Decision.Remaining/max(1, a.Cost), b.Decision.Remaining/max(1, b.Cost)
	return left < right || left == right && a.Decision.ResetAfter > b.Decision.ResetAfter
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
		dst = strconv.AppendQuote(append(dst, `,"violated-policies":[`...), v.By.Name)
		for i := range v.charges {
			if c := &v.charges[i]; c.limit != v.By && !c.limit.DryRun && v.refuses(c) {
				dst = strconv.AppendQuote(append(dst, ','), c.limit.Name)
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
		return append(dst, "The request costs more than the limit allows, so waiting will not help."...)
	default:
		dst = strconv.AppendInt(append(dst, "The limit is used up. Try again in "...), header.Seconds(v.retryAfter), 10)
		return append(dst, " s."...)
	}
}

func (l lack) describe(place identity.KeyPlace) string {
	if l.part.FromCredentials() {
		return "This request needs a known API key in " + place.String() + "."
	}
	return "This request needs the " + strings.Replace(l.part.String(), ":", " ", 1) + "."
}

func (l lack) challenge(place identity.KeyPlace) string {
	if l.part.FromCredentials() && place == (identity.KeyPlace{}) || *l.part == (key.Part{Kind: key.Header, Name: "Authorization"}) {
		return "Bearer"
	}
	return "ApiKey"
}
