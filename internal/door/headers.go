package door

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/rpc"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// A headerWriter renders the headers that noren adds to a response. It is reused.
type headerWriter struct {
	fields     header.Fields
	allowances []engine.Allowance
	shown      []header.Allowance // they point into allowances
}

func (w *headerWriter) write(ev *engine.Evaluation, answer *Answer, now time.Time) *header.Fields {
	w.fields.Reset()
	w.allowances = ev.AppendAllowances(w.allowances[:0])
	w.addNamedHeaders()
	w.addDialects(ev.Subject.Set().Dialects, answer, now)
	w.addCORS(&ev.Subject, answer)
	if answer.IsSet() {
		w.addAnswerHeaders(ev, answer)
	}
	return &w.fields
}

// addNamedHeaders adds those of the rules' header_names.
func (w *headerWriter) addNamedHeaders() {
	for i := range w.allowances {
		a := &w.allowances[i]
		limit, remaining := a.WithoutOverage()
		if name := a.Rule.HeaderNames.Limit; name != "" {
			w.fields.SetInt(name, limit)
		}
		if name := a.Rule.HeaderNames.Remaining; name != "" {
			w.fields.SetInt(name, remaining)
		}
	}
}

// addDialects adds the RateLimit fields. Those that describe a single limit describe
// the one that refused, or else the one that allows the fewest further requests.
func (w *headerWriter) addDialects(dialects []header.Dialect, answer *Answer, now time.Time) {
	w.shown = w.shown[:0]
	primary := -1
	for i := range w.allowances {
		a := &w.allowances[i]
		if a.Rule.Key.Has(key.Global) && !a.Exceeded {
			continue // it would tell each caller of all the traffic
		}
		if a.Overage.Unlimited && !a.Exceeded {
			continue // an obedient client would stop at its end
		}
		latest := len(w.shown)
		w.shown = append(w.shown, forHeaders(a))
		if answer.exceeded != nil {
			if a.Rule == answer.exceeded {
				primary = latest
			}
		} else if primary < 0 || isTighter(&w.shown[latest], &w.shown[primary]) {
			primary = latest
		}
	}
	if primary < 0 {
		return
	}
	for _, dialect := range dialects {
		dialect.Write(&w.fields, now, w.shown, primary)
	}
}

func forHeaders(a *engine.Allowance) header.Allowance {
	return header.Allowance{
		Name:      a.Rule.PolicyName(),
		Unit:      unitOf(a.Rule.Kind),
		Limit:     a.Limit,
		Cost:      a.Cost,
		Decision:  &a.Decision,
		DecidedAt: a.DecidedAt,
	}
}

func unitOf(kind rule.Kind) string {
	switch kind {
	case rule.Bandwidth:
		return header.ContentBytes
	case rule.Concurrency:
		return header.ConcurrentRequests
	default:
		return ""
	}
}

func isTighter(a, b *header.Allowance) bool {
	if requestsLeft(a) != requestsLeft(b) {
		return requestsLeft(a) < requestsLeft(b)
	}
	return a.Decision.ResetAfter > b.Decision.ResetAfter
}

func requestsLeft(a *header.Allowance) int64 {
	if a.Unit == header.ConcurrentRequests {
		return math.MaxInt64 // slots come back, so they put no end to further requests
	}
	return a.Decision.Remaining / max(1, a.Cost)
}

// addCORS lets a page of an allowed origin read the limits. Whether it may read a
// forwarded response at all is for the upstream to say.
func (w *headerWriter) addCORS(s *rule.Subject, answer *Answer) {
	allowed := s.Set().CORSOrigins
	if len(allowed) == 0 {
		return
	}
	f := &w.fields
	f.Add("Vary", "Origin")
	origin, _ := s.HeaderValue("Origin")
	isListed := slices.Contains(allowed, origin)
	isAllowed := isListed || slices.Contains(allowed, "*")
	if origin == "" || !isAllowed {
		return
	}
	if answer.call.Protocol.HasStatusFields() {
		f.Add("Access-Control-Expose-Headers", rpc.ExposedFields)
	}
	f.Add("Access-Control-Expose-Headers", s.Set().ExposedHeaders())
	if !answer.IsSet() {
		return
	}

	if answer.document != nil && s.IsPreflight() {
		f.Add("Access-Control-Allow-Headers", strings.Join(s.Header.Values("Access-Control-Request-Headers"), ", "))
	}
	if isListed {
		f.Add("Access-Control-Allow-Origin", origin)
		f.Add("Access-Control-Allow-Credentials", "true")
	} else {
		f.Add("Access-Control-Allow-Origin", "*")
	}
}

func (w *headerWriter) addAnswerHeaders(ev *engine.Evaluation, answer *Answer) {
	f := &w.fields
	if answer.retryAfter > 0 && answer.retryAfter != noren.Never {
		seconds := header.Seconds(answer.retryAfter)
		f.AddInt("Retry-After", seconds)
		if r := answer.exceeded; r != nil && r.HeaderNames.RetryAfter != "" {
			f.SetInt(r.HeaderNames.RetryAfter, seconds)
		}
	}
	if answer.retryAfter > longestRetry {
		f.Add("X-Should-Retry", "false")
	}
	if answer.challenge != "" {
		f.Add("WWW-Authenticate", answer.challenge)
	}
	if answer.allow != "" {
		f.Add("Allow", answer.allow)
	}
	f.Add("Cache-Control", "no-store")
	if answer.isRPCError() {
		var message [rpcMessageBytes]byte
		e := answer.rpcError(message[:0])
		answer.call.AddFields(f, &e)
	} else {
		f.Add("Content-Type", answer.contentType(ev))
	}
}
