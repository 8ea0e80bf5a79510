package apim

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren/internal/rule"

	"github.com/noren/noren/internal/tool/importer"
)

// defaultStart is where a quota-by-key counts its periods from, unless it says otherwise.
const defaultStart = "0001-01-01T00:00:00Z"

func (p *policyReader) readPositive(a attribute) int64 {
	n, err := strconv.ParseInt(p.variables.constant(a.value), 10, 64)
	if err != nil || n < 1 {
		p.rejectValue(a, "a fixed whole number above 0")
	}
	return n
}

func (p *policyReader) readKey() {
	if p.keyAttribute == "" {
		p.limit.key = counterKey{parts: []string{"client"}}
		return
	}
	a, given := p.required(p.keyAttribute)
	if !given {
		return
	}
	key, ok := parseCounterKey(a.value, p.variables)
	p.limit.key = key
	if !ok {
		p.rejectValue(a, "an address, subscription, header, query parameter, token claim or fixed text")
		return
	}
	jwtOverwritten := key.needsJWT() && p.overwrittenParts["header:authorization"]
	for _, part := range key.parts {
		if jwtOverwritten || p.overwrittenParts[strings.ToLower(part)] {
			p.leaveOut("an earlier policy sets what the key " + part + " reads, and noren counts by what the caller sent")
		}
	}
}

// readIncrements reads what a request counts as, and whether it counts.
func (p *policyReader) readIncrements() {
	if !p.limit.byKey {
		return
	}
	if a, given := p.optional("increment-count"); given {
		p.limit.cost = p.readPositive(a)
	}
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

// standardHeaders are those that noren sends by default, by their settings under header_names.
var standardHeaders = map[string]string{"limit": "X-RateLimit-Limit", "remaining": "X-RateLimit-Remaining", "retry_after": "Retry-After"}

// readOutput reads the attribute NAME-header-name, which names the header for one of l's
// numbers. setting is that number's entry under header_names, or "" if noren has none.
func (p *policyReader) readOutput(l *limit, name, setting string) {
	p.allow(name + "-variable-name") // a policy that reads it is reported
	a, given := p.optional(name + "-header-name")
	if !given || strings.EqualFold(a.value, standardHeaders[setting]) {
		return
	}
	// The name is tried on a limit of its own, so that a bad one costs only the header.
	entry := setting + ": " + importer.Quote(a.value)
	probe := limit{name: "probe", kind: rule.Rate, amount: "1/s", key: counterKey{parts: []string{"ip"}}, headerNames: []string{entry}}
	if setting == "" || p.problemWith(probe) != "" {
		p.differs(importer.Remark, "noren cannot send the header of "+a.name)
		return
	}
	l.headerNames = append(slices.Clip(l.headerNames), entry)
}

// readPeriod reads the renewal-period. An <api> or <operation> without one has its parent's.
func (p *policyReader) readPeriod(parse func(value string) (period string, ok bool)) {
	if _, given := p.optional("renewal-period"); !given && p.period != "" {
		p.limit.addNote("It has no renewal-period, so it takes that of the element around it.")
		return
	}
	a, given := p.required("renewal-period")
	period, ok := parse(p.variables.constant(a.value))
	if ok {
		p.period = period
	} else if given {
		p.rejectValue(a, "a fixed number of seconds above 0 or, for a quota, 0 or whole months")
	}
}

// perPeriod returns a's number as an amount in a period.
func (p *policyReader) perPeriod(a attribute, period string) string {
	return fmt.Sprintf("%d/%s", p.readPositive(a), period)
}

// readRate returns the rate's limit, if it has a number of calls.
func (p *policyReader) readRate() []limit {
	p.readIncrements()
	p.readOutput(&p.limit, "total-calls", "limit")
	p.readOutput(&p.limit, "remaining-calls", "remaining")
	p.readOutput(&p.limit, "retry-after", "retry_after")
	p.readPeriod(parseRatePeriod)
	calls, given := p.required("calls")
	if !given {
		return nil
	}
	return []limit{p.limit.withAmount(rule.Rate, p.perPeriod(calls, p.period))}
}

// readQuota returns a limit for the quota's calls, one for its bandwidth, or both.
func (p *policyReader) readQuota() (limits []limit) {
	p.limit.status = http.StatusForbidden
	p.readIncrements()
	p.readPeriod(parseQuotaPeriod)
	p.readStart()

	calls, hasCalls := p.optional("calls")
	if hasCalls {
		limits = append(limits, p.limit.withAmount(rule.Quota, p.perPeriod(calls, p.period)))
	}

	kilobytes, hasBandwidth := p.optional("bandwidth")
	if hasBandwidth {
		limits = append(limits, p.readBandwidth(kilobytes))
		if !hasCalls && p.limit.cost > 1 {
			p.differs(importer.Changed, "increment-count is not applied: a bandwidth limit counts bytes alone")
		}
	}

	if !hasCalls && !hasBandwidth {
		p.leaveOut("it has no calls or bandwidth")
	}
	return limits
}

var tokenPeriods = map[string]string{"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month", "yearly": "year"}

// readTokens returns a limit for the tokens in a minute, one for their quota, or both.
func (p *policyReader) readTokens() (limits []limit) {
	p.limit.countsTokens = true
	p.allow("estimate-prompt-tokens") // noren always does
	p.readOutput(&p.limit, "retry-after", "retry_after")
	p.readOutput(&p.limit, "tokens-consumed", "")
	rate, quota := p.limit, p.limit
	p.readOutput(&rate, "remaining-tokens", "remaining")
	p.readOutput(&quota, "remaining-quota-tokens", "remaining")

	if tokens, given := p.optional("tokens-per-minute"); given {
		limits = append(limits, rate.withAmount(rule.Rate, p.perPeriod(tokens, "1m")))
	}
	p.allow("token-quota-period")
	if tokens, given := p.optional("token-quota"); given {
		a, hasPeriod := p.required("token-quota-period")
		period := tokenPeriods[strings.ToLower(strings.Trim(p.variables.constant(a.value), `"`))]
		if hasPeriod && period == "" {
			p.rejectValue(a, "Hourly, Daily, Weekly, Monthly or Yearly")
		}
		quota.name += "-quota"
		quota.status = http.StatusForbidden
		limits = append(limits, quota.withAmount(rule.Quota, p.perPeriod(tokens, period)))
	}
	if limits == nil {
		p.leaveOut("it has no tokens-per-minute or token-quota")
	}
	p.differs(importer.Remark, "a call whose tokens noren cannot count, such as a batch or an image, gets 403; list those to let through in except")
	return limits
}

func (p *policyReader) readConcurrency() []limit {
	p.limit.status = http.StatusTooManyRequests
	if !p.element.holds("forward-request") && !p.element.holds("base") {
		p.differs(importer.Changed, "noren holds a slot for the whole request, and Azure only for the policies inside this one")
	}
	count, given := p.required("max-count")
	if !given {
		return nil
	}
	return []limit{p.limit.withAmount(rule.Concurrency, fmt.Sprint(p.readPositive(count)))}
}

func (p *policyReader) readBandwidth(kilobytes attribute) limit {
	amount := fmt.Sprintf("%dKB/%s", p.readPositive(kilobytes), p.period)
	l := p.limit.withAmount(rule.Bandwidth, amount)
	l.name += "-bytes"
	l.cost = 0
	l.addNote("This counts both bodies, and a kilobyte as 1000 bytes. Write KiB for 1024.")
	return l
}

// readStart reads the instant from which a quota's periods are counted.
func (p *policyReader) readStart() {
	if !p.limit.byKey {
		if p.period != lifetime {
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
	if p.period == lifetime {
		return
	}
	p.limit.starts = start
	if p.limit.key.hasPart("client") {
		p.limit.addNote("A client's own starts wins over this one, which in Azure holds for every subscription.")
	}
}
