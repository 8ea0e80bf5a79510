package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/identity/token"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

var english = message.NewPrinter(language.English)

// Describe says the configuration back in plain words. It shows no secret.
func (c *Config) Describe() string {
	var text strings.Builder
	for _, route := range c.Routes {
		fmt.Fprintf(&text, "%s to %s: %s\n", strings.TrimSpace("Route "+route.Name), Origin(route.Upstream), describeConditions(route.Match))
	}
	switch {
	case !c.HasGateway():
	case len(c.Routes) == 0:
		fmt.Fprintf(&text, "Requests go to %s.\n", Origin(c.Upstream))
	case len(c.Routes[len(c.Routes)-1].Match) == 0:
	case c.Upstream != nil:
		fmt.Fprintf(&text, "Other requests go to %s.\n", Origin(c.Upstream))
	default:
		text.WriteString("Other requests get 404.\n")
	}
	if c.ForwardAuth.Listen != "" {
		fmt.Fprintf(&text, "A proxy may ask for decisions at %s.\n", c.ForwardAuth.Listen)
	}
	if len(c.Clients) > 0 {
		fmt.Fprintf(&text, "%s, known by %s.\n", Plural(int64(len(c.Clients)), "client"), c.APIKey)
	}
	if c.Lookup != nil {
		fmt.Fprintf(&text, "Keys in %s are looked up, and an answer holds for %s.\n", c.APIKey, describeDuration(c.Lookup.TTL))
	}
	if c.JWT != nil {
		text.WriteString(describeJWT(c.JWT))
	}
	if redis := c.Store.Redis; redis != nil {
		fmt.Fprintf(&text, "Counts are shared through Redis at %s.\n", strings.Join(redis.Addresses, ", "))
	} else if c.Store.Path == "" && slices.ContainsFunc(c.Limits, func(l *rule.Rule) bool { return l.Limit.Period != nil }) {
		text.WriteString("There is no state file, so a restart clears the quotas.\n")
	}
	for _, limit := range c.Limits {
		fmt.Fprintf(&text, "\n%s\n", limit.Name)
		for _, line := range c.describeRule(limit) {
			fmt.Fprintf(&text, "  %s.\n", line)
		}
	}
	if table := c.planTable(); len(table[0]) > 2 {
		text.WriteString("\n" + table.aligned())
	}
	return text.String()
}

func describeJWT(jwt *token.Options) string {
	text := fmt.Sprintf("Bearer tokens are verified, from %s and for %s.\n",
		cmp.Or(strings.Join(jwt.Issuers, " or "), "any issuer"), cmp.Or(strings.Join(jwt.Audiences, " or "), "any audience"))
	if jwt.Secret != "" && len(jwt.Secret) < 32 {
		text += "Their secret is shorter than 32 bytes, and so open to guessing.\n"
	}
	if unusable, _ := token.CheckJWKS([]byte(jwt.JWKS)); unusable != "" {
		text += "Some keys of the JWKS cannot be used: " + unusable + ".\n"
	}
	return text
}

// Origin returns an upstream without its path, which may hold a token.
func Origin(upstream *url.URL) string { return upstream.Scheme + "://" + upstream.Host }

func (c *Config) describeRule(l *rule.Rule) []string {
	dryRun := l.DryRun || c.DryRun
	lines := []string{Summarize(l)}
	add := func(applies bool, format string, args ...any) {
		if applies {
			lines = append(lines, english.Sprintf(format, args...))
		}
	}
	for _, plan := range slices.Sorted(maps.Keys(l.ByPlan)) {
		add(true, "Plan %s: %s", plan, Allows(l, l.ByPlan[plan]))
	}
	const clientsShown = 10
	for _, client := range slices.Sorted(maps.Keys(l.ByClient))[:min(len(l.ByClient), clientsShown)] {
		add(true, "Client %s: %s", client, Allows(l, l.ByClient[client]))
	}
	add(len(l.ByClient) > clientsShown, "%d more clients have numbers of their own", len(l.ByClient)-clientsShown)
	add(len(l.Match) > 0, "Applies to %s", describeConditions(l.Match))
	add(len(l.Except) > 0, "Except %s", describeConditions(l.Except))
	add(l.Limit.Period != nil && !l.Limit.Period.IsLifetime(), "Periods follow the clock of %s", describeCalendar(l))
	add(l.Cost.Amount != 1 && !l.Cost.FromResponse(), "A request counts as %d", l.Cost.Amount)
	add(l.Cost.FromResponse(), "A request counts as %s, and as %d until that is known", describeCost(l), l.Cost.Amount)
	add(len(l.CountIf) > 0, "Only responses with %s count", either("status", l.CountIf))
	add(l.Limit.Ban > 0, "A key that it refuses is banned for %s", describeDuration(l.Limit.Ban))
	add(slices.ContainsFunc(l.Key, key.Part.Optional), "A request without this key %s", map[rule.OnMissingKey]string{
		rule.CountByAddress: "is counted by its address", rule.Reject: "gets 401", rule.Skip: "is not limited",
	}[l.OnMissingKey])
	add(l.Limit.Scope == noren.PerNode, "Each gateway allows all of this by itself")
	add(l.Limit.Scope == noren.Split, "Each gateway allows its share of this by itself")
	add(c.Store.Redis != nil && l.Limit.Scope == noren.Shared, "While Redis fails, %s", describeOutage(l, dryRun, c.Store.Wait))
	add(l.Limit.CountRefused, "Refused requests count too")
	add(l.Counter != l.Name, "Counts in the counter %s", l.Counter)
	add(l.Status != http.StatusTooManyRequests, "Refuses with status %d", l.Status)
	add(dryRun, "Dry run: counts and logs, but never delays or refuses")
	return lines
}

func describeOutage(l *rule.Rule, dryRun bool, wait time.Duration) string {
	onError := l.Limit.Resolved().OnStoreError
	switch {
	case dryRun || onError == noren.AllowOnError:
		return "every request passes"
	case onError == noren.RefuseOnError:
		return "requests wait up to " + describeDuration(wait) + " for it, then get 503"
	default:
		return "each gateway allows its share"
	}
}

func describeCalendar(l *rule.Rule) string {
	text := cmp.Or(l.Calendar.Zone, time.UTC).String()
	if starts := l.Calendar.Starts.String(); starts != "" {
		text += ", counted from " + starts
	}
	if l.Key.Has(key.Client) || l.Key.Has(key.Group) {
		text += ", unless a client has its own"
	}
	return text
}

func describeCost(l *rule.Rule) string {
	if l.Cost.Header != "" {
		return "the response's " + l.Cost.Header + " header"
	}
	return strings.ReplaceAll(either("the response's", l.Cost.Paths), " or ", " plus ")
}

func describeDuration(d time.Duration) string {
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{day, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}} {
		if d%unit.length == 0 {
			return Plural(int64(d/unit.length), unit.name)
		}
	}
	return d.String()
}

// Plural returns n and a noun that agrees with it.
func Plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return english.Sprintf("%d %s", n, noun)
}

func describeConditions(conditions match.Conditions) string {
	if len(conditions) == 0 {
		return "every other request"
	}
	alternatives := make([]string, len(conditions))
	for i, c := range conditions {
		fields := []string{
			either("method", c.Methods), either("path", describePaths(c.Paths)), either("a path like", c.PathRegexes),
			either("host", c.Hosts), either("an address in", c.Networks), either("route", c.Routes),
			either("client", c.Clients), either("plan", c.Plans),
		}
		for _, h := range c.Headers {
			fields = append(fields, "a matching "+h.Name+" header")
		}
		alternatives[i] = strings.Join(slices.DeleteFunc(fields, func(f string) bool { return f == "" }), " with ")
	}
	return strings.Join(alternatives, "; or ")
}

func describePaths(patterns []*match.Pattern) (words []string) {
	for _, pattern := range patterns {
		if text := pattern.String(); strings.HasSuffix(text, "/") {
			words = append(words, text+" and all below it")
		} else {
			words = append(words, text)
		}
	}
	return words
}

func either[T any](field string, values []T) string {
	if len(values) == 0 {
		return ""
	}
	words := make([]string, len(values))
	for i, v := range values {
		words[i] = fmt.Sprint(v)
	}
	return field + " " + strings.Join(words, " or ")
}
