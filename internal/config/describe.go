package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/noren/noren/internal/identity/token"
	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/upstream"
)

var english = message.NewPrinter(language.English)

// Describe says the configuration back in plain words. It shows no secret.
func (c *Config) Describe() string {
	var text strings.Builder
	c.describeRouting(&text)
	c.describeProxyProtocol(&text)
	c.describeIdentity(&text)
	c.describeStore(&text)
	c.describeNotify(&text)
	c.describeModels(&text)
	c.describeCapacities(&text)
	for _, r := range c.Limits {
		fmt.Fprintf(&text, "\n%s\n", r.Name)
		for _, sentence := range c.describeRule(r) {
			fmt.Fprintf(&text, "  %s.\n", sentence)
		}
	}
	if plans := c.namedPlans(); len(plans) > 0 && len(c.publishedRules()) > 0 {
		text.WriteString("\n" + c.planTable(plans).aligned())
	}
	return text.String()
}

func (c *Config) describeRouting(text *strings.Builder) {
	for _, route := range c.Routes {
		title := strings.TrimSpace("Route " + route.Name)
		fmt.Fprintf(text, "%s to %s: %s\n", title, DescribeUpstream(route.Upstream), describeConditions(route.Match))
		if route.UpstreamTimeout != 0 {
			fmt.Fprintf(text, "  Its responses may take %s to begin.\n", describeDuration(route.UpstreamTimeout))
		}
	}
	endsInCatchAll := len(c.Routes) > 0 && len(c.Routes[len(c.Routes)-1].Match) == 0
	switch {
	case !c.HasGateway() || endsInCatchAll:
		// No requests are left to describe.
	case len(c.Routes) == 0:
		fmt.Fprintf(text, "Requests go to %s.\n", DescribeUpstream(c.Upstream))
	case c.Upstream != nil:
		fmt.Fprintf(text, "Other requests go to %s.\n", DescribeUpstream(c.Upstream))
	default:
		text.WriteString("Other requests get 404.\n")
	}
	if c.ForwardAuth.Listen != "" {
		fmt.Fprintf(text, "A proxy may ask for decisions at %s.\n", c.ForwardAuth.Listen)
	}
}

func (c *Config) describeProxyProtocol(text *strings.Builder) {
	if !c.Proxies.ProxyProtocol {
		return
	}
	var balancers []string
	for _, network := range c.Proxies.Trusted {
		balancers = append(balancers, network.String())
	}
	fmt.Fprintf(text, "A connection from %s must begin with a PROXY header, which names the caller.\n", strings.Join(balancers, " or "))
}

func (c *Config) describeIdentity(text *strings.Builder) {
	if len(c.Clients) > 0 {
		fmt.Fprintf(text, "%s, known by %s.\n", Plural(int64(len(c.Clients)), "client"), c.APIKey)
	}
	if c.Lookup != nil {
		fmt.Fprintf(text, "Keys in %s are looked up, and an answer holds for %s.\n", c.APIKey, describeDuration(c.Lookup.TTL))
	}
	if c.JWT != nil {
		text.WriteString(describeJWT(c.JWT))
	}
	countsTokens := slices.ContainsFunc(c.Limits, func(r *rule.Rule) bool { return r.Cost.Tokens })
	setsKey := slices.ContainsFunc(c.Routes, func(route *Route) bool { return route.SetsCredentials })
	if countsTokens && setsKey && !c.knowsCallers() {
		text.WriteString("There are no clients, so anyone who can reach the gateway may spend on the routes' keys.\n")
	}
}

func (c *Config) describeStore(text *strings.Builder) {
	hasQuotas := slices.ContainsFunc(c.Limits, func(r *rule.Rule) bool { return r.Limit.Period != nil })
	switch {
	case c.Store.Redis != nil:
		fmt.Fprintf(text, "Counts are shared through Redis at %s.\n", strings.Join(c.Store.Redis.Addresses, ", "))
	case c.Store.Path == "" && hasQuotas:
		text.WriteString("There is no state file, so a restart clears the quotas.\n")
	}
}

func (c *Config) describeNotify(text *strings.Builder) {
	if c.Notify == nil {
		return
	}
	var thresholds []string
	for _, percent := range c.Thresholds {
		thresholds = append(thresholds, fmt.Sprintf("%d%%", percent))
	}
	receiver, _ := url.Parse(c.Notify.URL)
	fmt.Fprintf(text, "An event goes to %s when a key has used %s of a quota.\n", upstream.Origin(receiver), strings.Join(thresholds, " or "))
}

func (c *Config) describeModels(text *strings.Builder) {
	if len(c.Models) == 0 {
		return
	}
	t := table{{"Model", "Max output", "Input", "Cached", "Cache write", "Long write", "Output"}}
	for _, model := range c.Models {
		t = append(t, append([]string{model.Pattern, english.Sprint(model.MaxOutput)}, c.describePrices(model.Prices)...))
		for _, tier := range slices.Sorted(maps.Keys(model.Tiers)) {
			t = append(t, append([]string{"  " + tier, ""}, c.describePrices(model.Tiers[tier])...))
		}
	}
	text.WriteString("\nPrices are for a million tokens.\n" + t.aligned())
}

func (c *Config) describePrices(p *llm.Prices) []string {
	if p == nil {
		return []string{"-", "-", "-", "-", "-"}
	}
	output := "-"
	if p.HasOutput {
		output = c.Currency.Format(p.Output)
	}
	format := c.Currency.Format
	return []string{format(p.Input), format(p.Cached), format(p.CacheWrite), format(p.CacheWriteLong), output}
}

func describeJWT(jwt *token.Options) string {
	issuers := cmp.Or(strings.Join(jwt.Issuers, " or "), "any issuer")
	audiences := cmp.Or(strings.Join(jwt.Audiences, " or "), "any audience")
	text := fmt.Sprintf("Bearer tokens are verified, from %s and for %s.\n", issuers, audiences)
	if jwt.Secret != "" && len(jwt.Secret) < 32 {
		text += "Their secret is shorter than 32 bytes, and so open to guessing.\n"
	}
	if unusable, _ := token.CheckJWKS([]byte(jwt.JWKS)); unusable != "" {
		text += "Some keys of the JWKS cannot be used: " + unusable + ".\n"
	}
	return text
}

// Plural returns n and a noun that agrees with it.
func Plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return english.Sprintf("%d %s", n, noun)
}
