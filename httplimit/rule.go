package httplimit

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// A Rule applies one limit to requests.
type Rule struct {
	// Limit needs a name, which callers see in headers and refusals. A concurrency
	// limit needs no Per.
	Limit noren.Limit

	// Key returns whom a request counts for. If it is nil or returns "", that is
	// the caller's address. Only a digest of a key is stored or logged.
	//
	// A caller that can make up keys gets a fresh allowance with each. So return
	// one that you have checked, or add a rule by address.
	Key func(*http.Request) string

	// Only, if set, chooses the requests that the rule covers.
	Only func(*http.Request) bool

	// Cost is what a request counts as. The default is 1.
	Cost int64

	// Reported makes Cost an estimate, which is reserved until the handler calls
	// [ReportCost]. If it does not, the estimate stands, unless the status is 400
	// or above.
	Reported bool

	// DryRun counts, and marks refusals in the access log, but lets all pass.
	DryRun bool
}

// defaultLease is how long a dead process keeps its slots in a shared store.
const defaultLease = 15 * time.Second

func (r Rule) compile(index int, ask questions) (*engine.Limit, error) {
	if r.Limit.Algorithm == noren.Concurrency {
		r.Limit.Per = cmp.Or(r.Limit.Per, defaultLease)
	}
	if err := r.Limit.Validate(); err != nil {
		return nil, err
	}
	if r.Cost < 0 || r.Cost > noren.MaxAmount {
		return nil, errors.New("its Cost is negative or above noren.MaxAmount")
	}
	name := r.Limit.Name
	headerName, err := header.NewName(name)
	limit := &engine.Limit{
		Index: index, Name: name, HeaderName: headerName, Kind: engine.Rate, Key: key.Key{{Kind: key.IP}},
		Cost: cmp.Or(r.Cost, 1), DryRun: r.DryRun, Impersonal: true, Status: http.StatusTooManyRequests,
	}
	limit.Default = new(r.Limit.Resolved())
	if limit.Default.Algorithm == noren.LeakyBucket && r.Limit.Burst == 0 && r.Limit.Rate > 0 {
		limit.Default.Burst = limit.Cost // one request passes at once, whatever it counts as
	}
	if r.DryRun {
		limit.Default.Name = engine.DryRunPrefix + name
	}
	if r.Limit.Period != nil {
		limit.Kind = engine.Quota
	} else if r.Limit.Algorithm == noren.Concurrency {
		limit.Kind = engine.Concurrency
	}
	if r.Reported {
		if limit.CostHeader = "cost of " + name; limit.Kind == engine.Concurrency {
			return nil, errors.New("a concurrency limit needs its cost before the response, so it cannot be Reported")
		}
	}
	if r.Key != nil {
		limit.Key = key.Key{{Kind: key.Header, Name: ask.add(keyOf+name, r.Key)}}
	}
	if r.Only != nil {
		covers := ask.add("match of "+name, func(req *http.Request) string {
			if r.Only(req) {
				return "yes"
			}
			return ""
		})
		limit.Match = match.Conditions{{Headers: []match.Header{{Name: covers, Values: []string{match.AnyValue}}}}}
	}
	return limit, err
}

const keyOf = "key of "

// questions put the user's functions to the engine, as headers that no caller
// can send, because their names hold spaces.
type questions map[string]func(*http.Request) string

func (q questions) add(name string, ask func(*http.Request) string) string {
	q[name] = ask
	return name
}

func (q questions) ask(r *http.Request) request.Header {
	return &answers{r, q, map[string][]string{}}
}

// answers call each function at most once, and only if the engine needs it.
type answers struct {
	request   *http.Request
	questions questions
	given     map[string][]string
}

func (a *answers) Values(name string) []string {
	if name == "Access-Control-Request-Method" && a.hasKey() {
		return nil // a key cannot be withheld from the handler, so this must not pass for a preflight
	}
	ask := a.questions[name]
	if ask == nil {
		return a.request.Header.Values(name)
	}
	lines, asked := a.given[name]
	if !asked {
		if answer := ask(a.request); answer != "" {
			lines = []string{answer}
		}
		a.given[name] = lines
	}
	return lines
}

func (a *answers) hasKey() bool {
	for name := range a.questions {
		if strings.HasPrefix(name, keyOf) && a.Values(name) != nil {
			return true
		}
	}
	return false
}

func lowerCase(texts []string) (lower []string) {
	for _, text := range texts {
		lower = append(lower, strings.ToLower(text))
	}
	return lower
}
