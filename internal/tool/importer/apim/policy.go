package apim

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren/internal/rule"
)

type policyKind struct{ isQuota, byKey bool }

var policyKinds = map[string]policyKind{
	"rate-limit":        {},
	"rate-limit-by-key": {byKey: true},
	"quota":             {isQuota: true},
	"quota-by-key":      {isQuota: true, byKey: true},
}

// defaultStart is where a quota-by-key counts its periods from.
const defaultStart = "0001-01-01T00:00:00Z"

// A policy is the translation of one element in progress.
type policy struct {
	*translator
	policyKind
	element *element
	read    []string // the attributes that have been asked for
	leftOut bool
	limit   limit
}

func (t *translator) translate(e *element, kind policyKind) {
	p := &policy{translator: t, policyKind: kind, element: e, limit: limit{name: e.name}}
	p.translateWithChildren()
}

func (p *policy) translateWithChildren() {
	e := p.element
	p.limit.origin = fmt.Sprintf("%s:%d", p.file, e.line)
	p.limit.policyKind = p.policyKind
	p.get("id") // labels a policy in traces, or an API or operation
	if p.byKey {
		p.readKey()
		p.readIncrement()
	} else {
		p.limit.key = counterKey{parts: []string{"client"}}
	}
	if !p.isQuota {
		p.readOutputs()
	}
	limits := p.readAmounts()
	p.reportUnread()
	if !p.leftOut {
		for _, l := range limits {
			p.add(l, e)
		}
	}

	nestable := map[string]string{"rate-limit": "api", "quota": "api", "api": "operation"}[e.name]
	for _, child := range e.children {
		if child.name == nestable {
			p.translateNested(child)
		} else {
			p.gap(child.line, "<%s> is left out with all that it holds: it has no meaning inside <%s>", child.name, e.name)
		}
	}
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// translateNested handles an <api> or an <operation>, whose path is in Azure's
// definition of the API and not in the policy.
func (p *policy) translateNested(e *element) {
	nested := &policy{translator: p.translator, policyKind: p.policyKind, element: e, read: []string{"name"}}
	label := cmp.Or(e.value("id"), e.value("name"))
	const longestSlug = 20 // so that two fit in a limit's name
	slug := strings.Trim(notInName.ReplaceAllString(label, "-"), "-")
	slug = cmp.Or(strings.ToLower(slug[:min(len(slug), longestSlug)]), e.name)
	nested.limit = limit{name: p.limit.name + "-" + slug, path: cmp.Or(p.limit.path, "/REPLACE-ME/") + slug + "/"}
	if label == "" {
		nested.leaveOut(e.line, "it has no name or id")
	} else {
		p.gap(e.line, "the policy does not say which requests belong to the %s %q; put their path in place of %s", e.name, excerpt(label), nested.limit.path)
	}
	nested.translateWithChildren()
}

func (p *policy) get(name string) (attribute, bool) {
	p.read = append(p.read, name)
	return p.element.attribute(name)
}

func (p *policy) require(name string) (attribute, bool) {
	a, given := p.get(name)
	if !given {
		p.leaveOut(p.element.line, "it has no "+name)
	}
	return a, given
}

func (p *policy) leaveOut(line int, cause string) {
	p.leftOut = true
	p.gap(line, "<%s> is left out: %s", p.element.name, cause)
}

func (p *policy) reject(a attribute, want string) {
	if strings.Contains(a.value, namedValue) {
		want = "known here; put the named value's text in its place"
	}
	p.leaveOut(a.line, fmt.Sprintf(`%s="%s" is not %s`, a.name, excerpt(a.value), want))
}

func (p *policy) reportUnread() {
	seen := map[string]bool{}
	for _, a := range p.element.attributes {
		if seen[a.name] {
			p.leaveOut(a.line, "it has "+a.name+" twice")
		} else if !slices.Contains(p.read, a.name) {
			p.gap(a.line, "the attribute %s of <%s> is unknown, and is not applied", a.name, p.element.name)
		}
		seen[a.name] = true
	}
}

func (p *policy) positive(a attribute) int64 {
	n, err := strconv.ParseInt(constant(a.value), 10, 64)
	if err != nil || n < 1 {
		p.reject(a, "a fixed whole number above 0")
	}
	return n
}

func (p *policy) readKey() {
	a, given := p.require("counter-key")
	if !given {
		return
	}
	var ok bool
	if p.limit.key, ok = parseCounterKey(a.value); !ok {
		p.reject(a, "an address, subscription, header, query parameter, token claim or fixed text")
		return
	}
	for _, part := range p.limit.key.parts {
		if p.rewritten[strings.ToLower(part)] || p.limit.key.needsToken() && p.rewritten["header:authorization"] {
			p.leaveOut(a.line, "an earlier policy sets what the key "+part+" reads, and noren counts by what the caller sent")
		}
	}
}

func (p *policy) readIncrement() {
	if a, given := p.get("increment-count"); given {
		p.limit.cost = p.positive(a)
	}
	a, given := p.get("increment-condition")
	if !given {
		return
	}
	switch statuses, ok := countedStatuses(a.value); {
	case !ok:
		p.reject(a, "a test of the response's status alone")
	case len(statuses) == 0:
		p.reject(a, "true for any response")
	case statuses[0] != fmt.Sprintf("%d-%d", firstStatus, lastStatus):
		p.limit.statuses = statuses
	}
}

func (p *policy) readOutputs() {
	for _, output := range []struct{ attribute, setting, standard string }{
		{"total-calls-header-name", "limit", "X-RateLimit-Limit"},
		{"remaining-calls-header-name", "remaining", "X-RateLimit-Remaining"},
		{"retry-after-header-name", "retry_after", "Retry-After"},
	} {
		a, given := p.get(output.attribute)
		if !given {
			continue
		}
		entry := output.setting + ": " + quote(a.value)
		probe := limit{name: "probe", kind: string(rule.Rate), amount: "1/s", key: counterKey{parts: []string{"ip"}}, headerNames: []string{entry}}
		if strings.EqualFold(a.value, output.standard) {
			p.limit.note("noren sends " + output.standard + " by default, for the tightest limit that applies.")
		} else if cause := p.problemWith(probe); cause != "" {
			p.gap(a.line, `%s="%s" is not applied: %s`, a.name, excerpt(a.value), cause)
		} else {
			p.limit.headerNames = append(p.limit.headerNames, entry)
			if output.setting == "retry_after" {
				p.limit.note("Refusals carry Retry-After as well as " + http.CanonicalHeaderKey(excerpt(a.value)) + ".")
			}
		}
	}
	for _, name := range []string{"remaining-calls-variable-name", "retry-after-variable-name"} {
		if a, given := p.get(name); given && p.readVariables[a.value] {
			p.gap(a.line, "another policy reads the variable %q, and noren has no variables; header_names can send the number", excerpt(a.value))
		} else if given {
			p.limit.note(fmt.Sprintf("No imported policy reads the variable %q, so it is not kept.", excerpt(a.value)))
		}
	}
}

// readAmounts returns two limits for a quota of both calls and bandwidth.
func (p *policy) readAmounts() (limits []limit) {
	var period string
	if a, given := p.require("renewal-period"); given {
		var ok bool
		if period, ok = parsePeriod(constant(a.value), p.isQuota); !ok {
			p.reject(a, "a fixed number of seconds above 0 or, for a quota, 0 or whole months")
		}
	}
	if !p.isQuota {
		if calls, given := p.require("calls"); given {
			limits = append(limits, p.limit.of(string(rule.Rate), fmt.Sprintf("%d/%s", p.positive(calls), period)))
		}
		return limits
	}

	p.readStart(period)
	if calls, given := p.get("calls"); given {
		limits = append(limits, p.limit.of(string(rule.Quota), fmt.Sprintf("%d/%s", p.positive(calls), period)))
	}
	if size, given := p.get("bandwidth"); given {
		l := p.limit.of(string(rule.Bandwidth), fmt.Sprintf("%dKB/%s", p.positive(size), period))
		l.name, l.cost = l.name+"-bytes", 0
		l.note("This counts both bodies, and a kilobyte as 1000 bytes. Write KiB for 1024.")
		if len(limits) == 0 && p.limit.cost > 1 {
			p.gap(size.line, "increment-count is not applied: a bandwidth limit counts bytes alone")
		}
		limits = append(limits, l)
	}
	if len(limits) == 0 {
		p.leaveOut(p.element.line, "it has no calls or bandwidth")
	}
	return limits
}

func (p *policy) readStart(period string) {
	if !p.byKey {
		if period != lifetime {
			p.limit.note("Azure counts periods from the start of each subscription: give each client its starts.")
		}
		return
	}
	start := defaultStart
	if a, given := p.get("first-period-start"); given {
		instant, err := time.Parse(time.RFC3339, a.value)
		if err != nil {
			p.reject(a, "an instant such as 2026-01-31T09:00:00Z")
		}
		start = instant.UTC().Format(time.RFC3339Nano)
	}
	if period == lifetime {
		return
	}
	p.limit.starts = start
	if p.limit.key.has("client") {
		p.limit.note("A client's own starts wins over this one, which in Azure holds for every subscription.")
	}
}
