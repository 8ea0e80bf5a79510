package apim

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A counterKey is whom a policy counts.
type counterKey struct {
	parts []string // as the config writes them

	// identity is equal for keys that give Azure the same text, and so the same
	// counter. It is empty for a policy with a counter of its own.
	identity string

	fallsBackOnAddress bool // as noren does by default
	bySubscriptionKey  bool
}

func (k counterKey) has(prefix string) bool {
	return slices.ContainsFunc(k.parts, func(part string) bool { return strings.HasPrefix(part, prefix) })
}

func (k counterKey) needsToken() bool { return k.has("user") || k.has("claim:") }

const (
	address    = "context.Request.IpAddress"
	request    = `(?:context\.Request|request)`
	lookUp     = `\.GetValueOrDefault\("([!#-+\--\[\]-~]+)"(?:,(?:"[^"]*"|null|[sS]tring\.Empty|context\.Request\.IpAddress))?\)`
	bearer     = request + `\.Headers\.GetValueOrDefault\("(?i:authorization)"(?:,"")?\)\??(?:\.Split\(' ?'\)(?:\[1\]|\.Last\(\))\??|\.Replace\("Bearer ",""\)\??)?\.AsJwt\(\)\??`
	namedValue = "{{"
)

// keyTerms are the expressions that have a counterpart. What a pattern captures
// is the name that goes after its part.
var keyTerms = []struct {
	pattern *regexp.Regexp
	part    string
}{
	{whole(request + `\.IpAddress`), "ip"},
	{whole(`context\.Subscription\??\.(?:Id|Key)`), "client"},
	{whole(request + `\.Method`), "method"},
	{whole(request + `\.OriginalUrl\.Host`), "host"},
	{whole(request + `\.Headers` + lookUp), "header:"},
	{whole(request + `\.(?:Original)?Url\.Query` + lookUp), "query:"},
	{whole(bearer + `\.Subject`), "user"},
	{whole(bearer + `\.Claims` + lookUp), "claim:"},
}

var stringLiteral = whole(`"(?:[^"\\]|\\.)*"`)

func whole(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)$`) }

// parseCounterKey reads fixed text, or a sum of terms and fixed text.
func parseCounterKey(value string) (k counterKey, ok bool) {
	if value == "" || strings.Contains(value, namedValue) {
		return k, false
	}
	if !isExpression(value) {
		return counterKey{parts: []string{"global"}, identity: strconv.Quote(value)}, true
	}
	c := parseCode(value)
	if choices := c.split("??"); len(choices) > 1 && len(choices[0].split("+")) == 1 {
		ok = k.addTerm(c) // ?? binds more loosely than +
	} else if len(choices) == 1 {
		ok = !slices.ContainsFunc(c.split("+"), func(term code) bool { return !k.addTerm(term) })
	}
	if len(k.parts) == 0 {
		k.parts = []string{"global"}
	}
	return k, ok
}

func (k *counterKey) addTerm(term code) (ok bool) {
	if stringLiteral.MatchString(term.String()) {
		k.identity += term.String()
		return true
	}
	choices := term.split("??")
	if last := choices[len(choices)-1].String(); len(choices) > 2 || len(choices) == 2 && last != address && !stringLiteral.MatchString(last) {
		return false
	}
	source := choices[0].String()
	for _, known := range keyTerms {
		found := known.pattern.FindStringSubmatch(source)
		if found == nil {
			continue
		}
		part := known.part + strings.Join(found[1:], "")
		if known.part == "header:" {
			part = known.part + http.CanonicalHeaderKey(found[1])
		}
		if part == "header:Host" {
			part = "host"
		}
		if !slices.Contains(k.parts, part) {
			k.parts = append(k.parts, part)
		}
		k.identity += "<" + part + ">"
		if part == "client" && strings.HasSuffix(source, ".Key") {
			k.bySubscriptionKey, k.identity = true, k.identity+"key"
		}
		k.fallsBackOnAddress = k.fallsBackOnAddress || part != "ip" && strings.Contains(term.String(), address)
		return true
	}
	return false
}
