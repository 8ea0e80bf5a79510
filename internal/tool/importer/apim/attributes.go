package apim

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren/internal/rule"
)

// defaultStart is where a quota-by-key counts its periods from, unless it says otherwise.
const defaultStart = "0001-01-01T00:00:00Z"

func (p *policyReader) readPositive(a attribute) int64 {
	n, err := strconv.ParseInt(unwrapConstant(a.value), 10, 64)
	if err != nil || n < 1 {
		p.rejectValue(a, "a fixed whole number above 0")
	}
	return n
}

func (p *policyReader) readKey() {
	a, given := p.required("counter-key")
	if !given {
		return
	}
	key, ok := parseCounterKey(a.value)
	p.limit.key = key
	if !ok {
		p.rejectValue(a, "an address, subscription, header, query parameter, token claim or fixed text")
		return
	}
	jwtOverwritten := key.needsJWT() && p.overwrittenParts["header:authorization"]
	for _, part := range key.parts {
		if jwtOverwritten || p.overwrittenParts[strings.ToLower(part)] {
			p.leaveOut(a.line, "an earlier policy sets what the key "+part+" reads, and noren counts by what the caller sent")
		}
	}
}

func (p *policyReader) readIncrementCount() {
	if a, given := p.optional("increment-count"); given {
		p.limit.cost = p.readPositive(a)
	}
}

func (p *policyReader) readIncrementCondition() {
	a, given := p.optional("increment-condition")
	if !given {
		return
	}
	statuses, ok := countedStatuses(a.value)
	everyStatus := formatStatusRange(firstStatus, lastStatus)
	switch {
	case !ok:
		p.rejectValue(a, "a test of the response's status alone")
	case len(statuses) == 0:
		p.rejectValue(a, "true for any response")
	case statuses[0] != everyStatus:
		p.limit.statuses = statuses
	}
}

// A responseHeader is one that a rate's policy can give another name.
type responseHeader struct {
	attribute    string // in the policy
	setting      string // under header_names in the config
	standardName string // which noren sends by default
}

var responseHeaders = []responseHeader{
	{attribute: "total-calls-header-name", setting: "limit", standardName: "X-RateLimit-Limit"},
	{attribute: "remaining-calls-header-name", setting: "remaining", standardName: "X-RateLimit-Remaining"},
	{attribute: "retry-after-header-name", setting: "retry_after", standardName: "Retry-After"},
}

func (p *policyReader) readHeaderNames() {
	for _, header := range responseHeaders {
		if a, given := p.optional(header.attribute); given {
			p.readHeaderName(header, a)
		}
	}
}

func (p *policyReader) readHeaderName(header responseHeader, a attribute) {
	if strings.EqualFold(a.value, header.standardName) {
		p.limit.addNote("noren sends " + header.standardName + " by default, for the tightest limit that applies.")
		return
	}
	entry := header.setting + ": " + quote(a.value)

	// The name is tried on a limit of its own, so that a bad one costs only the header.
	probe := limit{
		name:        "probe",
		kind:        rule.Rate,
		amount:      "1/s",
		key:         counterKey{parts: []string{"ip"}},
		headerNames: []string{entry},
	}
	if problem := p.problemWith(probe); problem != "" {
		p.addGap(a.line, `%s="%s" is not applied: %s`, a.name, excerpt(a.value), problem)
		return
	}

	p.limit.headerNames = append(p.limit.headerNames, entry)
	if header.setting == "retry_after" {
		p.limit.addNote("Refusals carry Retry-After as well as " + http.CanonicalHeaderKey(excerpt(a.value)) + ".")
	}
}

func (p *policyReader) readVariableNames() {
	for _, name := range []string{"remaining-calls-variable-name", "retry-after-variable-name"} {
		a, given := p.optional(name)
		if !given {
			continue
		}
		if p.variablesRead[a.value] {
			p.addGap(a.line, "another policy reads the variable %q, and noren has no variables; header_names can send the number", excerpt(a.value))
		} else {
			p.limit.addNote(fmt.Sprintf("No imported policy reads the variable %q, so it is not kept.", excerpt(a.value)))
		}
	}
}

func (p *policyReader) readPeriod(parse func(value string) (period string, ok bool)) string {
	a, given := p.required("renewal-period")
	if !given {
		return ""
	}
	period, ok := parse(unwrapConstant(a.value))
	if !ok {
		p.rejectValue(a, "a fixed number of seconds above 0 or, for a quota, 0 or whole months")
	}
	return period
}

// readRate returns the rate's limit, if it has a number of calls.
func (p *policyReader) readRate() []limit {
	period := p.readPeriod(parseRatePeriod)
	calls, given := p.required("calls")
	if !given {
		return nil
	}
	amount := fmt.Sprintf("%d/%s", p.readPositive(calls), period)
	return []limit{p.limit.withAmount(rule.Rate, amount)}
}

// readQuota returns a limit for the quota's calls, one for its bandwidth, or both.
func (p *policyReader) readQuota() (limits []limit) {
	period := p.readPeriod(parseQuotaPeriod)
	p.readStart(period)

	calls, hasCalls := p.optional("calls")
	if hasCalls {
		amount := fmt.Sprintf("%d/%s", p.readPositive(calls), period)
		limits = append(limits, p.limit.withAmount(rule.Quota, amount))
	}

	kilobytes, hasBandwidth := p.optional("bandwidth")
	if hasBandwidth {
		limits = append(limits, p.readBandwidth(kilobytes, period))
		if !hasCalls && p.limit.cost > 1 {
			p.addGap(kilobytes.line, "increment-count is not applied: a bandwidth limit counts bytes alone")
		}
	}

	if !hasCalls && !hasBandwidth {
		p.leaveOut(p.element.line, "it has no calls or bandwidth")
	}
	return limits
}

func (p *policyReader) readBandwidth(kilobytes attribute, period string) limit {
	amount := fmt.Sprintf("%dKB/%s", p.readPositive(kilobytes), period)
	l := p.limit.withAmount(rule.Bandwidth, amount)
	l.name += "-bytes"
	l.cost = 0
	l.addNote("This counts both bodies, and a kilobyte as 1000 bytes. Write KiB for 1024.")
	return l
}

// readStart reads the instant from which a quota's periods are counted.
func (p *policyReader) readStart(period string) {
	if !p.byKey {
		if period != lifetime {
			p.limit.addNote("Azure counts periods from the start of each subscription: give each client its starts.")
		}
		return
	}
	start := defaultStart
	if a, given := p.optional("first-period-start"); given {
		instant, err := time.Parse(time.RFC3339, a.value)
		if err != nil {
			p.rejectValue(a, "an instant such as 2026-01-31T09:00:00Z")
		}
		start = instant.UTC().Format(time.RFC3339Nano)
	}
	if period == lifetime {
		return
	}
	p.limit.starts = start
	if p.limit.key.hasPart("client") {
		p.limit.addNote("A client's own starts wins over this one, which in Azure holds for every subscription.")
	}
}
