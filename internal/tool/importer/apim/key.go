package apim

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A counterKey says whom a policy counts.
type counterKey struct {
	parts []string // as the config writes them, such as "ip" or "header:X-Tenant"

	// signature is equal for keys that give Azure the same text, and so the same
	// counter. It is empty for a policy that has a counter of its own.
	signature string

	fallsBackOnAddress bool // as noren does by default
	bySubscriptionKey  bool // and not by the subscription's ID
}

// hasPart reports whether any of the key's parts starts with prefix.
func (k counterKey) hasPart(prefix string) bool {
	return slices.ContainsFunc(k.parts, func(part string) bool { return strings.HasPrefix(part, prefix) })
}

func (k counterKey) needsJWT() bool { return k.hasPart("user") || k.hasPart("claim:") }

const addressExpression = "context.Request.IpAddress"

// These are the pieces of the patterns in keySources.
const (
	requestPattern = `(?:context\.Request|request)`

	// lookupPattern matches .GetValueOrDefault("NAME", DEFAULT), and captures NAME.
	lookupPattern  = `\.GetValueOrDefault\("(` + namePattern + `)"(?:,` + defaultPattern + `)?\)`
	namePattern    = `[!#-+\--\[\]-~]+` // visible ASCII without a quote, comma or backslash
	defaultPattern = `(?:"[^"]*"|null|[sS]tring\.Empty|context\.Request\.IpAddress)`

	// jwtPattern matches the usual ways to parse the Authorization header as a JWT.
	jwtPattern           = authorizationPattern + `(?:` + dropSchemePattern + `)?\.AsJwt\(\)\??`
	authorizationPattern = requestPattern + `\.Headers\.GetValueOrDefault\("(?i:authorization)"(?:,"")?\)\??`
	dropSchemePattern    = `\.Split\(' ?'\)(?:\[1\]|\.Last\(\))\??|\.Replace\("Bearer ",""\)\??`
)

// keySources are the expressions that have a counterpart among noren's key parts. If a
// pattern captures a name, that goes after the part.
var keySources = []struct {
	part    string
	pattern *regexp.Regexp
}{
	{part: "ip", pattern: anchored(requestPattern + `\.IpAddress`)},
	{part: "client", pattern: anchored(`context\.Subscription\??\.(?:Id|Key)`)},
	{part: "method", pattern: anchored(requestPattern + `\.Method`)},
	{part: "host", pattern: anchored(requestPattern + `\.OriginalUrl\.Host`)},
	{part: "header:", pattern: anchored(requestPattern + `\.Headers` + lookupPattern)},
	{part: "query:", pattern: anchored(requestPattern + `\.(?:Original)?Url\.Query` + lookupPattern)},
	{part: "user", pattern: anchored(jwtPattern + `\.Subject`)},
	{part: "claim:", pattern: anchored(jwtPattern + `\.Claims` + lookupPattern)},
}

var stringLiteral = anchored(`"(?:[^"\\]|\\.)*"`)

// anchored compiles a pattern that must match the whole text.
func anchored(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)$`) }

// hasNamedValue reports whether text refers to a {{named value}}, which Azure keeps
// outside the document.
func hasNamedValue(text string) bool { return strings.Contains(text, "{{") }

// parseCounterKey reads fixed text, or an expression that concatenates strings and
// known sources.
func parseCounterKey(value string) (key counterKey, ok bool) {
	if value == "" || hasNamedValue(value) {
		return counterKey{}, false
	}
	if !isExpression(value) {
		return counterKey{parts: []string{"global"}, signature: strconv.Quote(value)}, true
	}
	ok = key.addExpression(parseExpression(value))
	if len(key.parts) == 0 {
		key.parts = []string{"global"}
	}
	return key, ok
}

func (k *counterKey) addExpression(e expression) (ok bool) {
	// ?? binds more loosely than +, so an expression with a ?? at its top is one term.
	if alternatives := e.split("??"); len(alternatives) > 1 {
		if len(alternatives[0].split("+")) > 1 {
			return false
		}
		return k.addTerm(e)
	}
	for _, term := range e.split("+") {
		if ok := k.addTerm(term); !ok {
			return false
		}
	}
	return true
}

// addTerm adds a string, or a known source that may have a ?? fallback.
func (k *counterKey) addTerm(term expression) (ok bool) {
	text := term.String()
	if stringLiteral.MatchString(text) {
		k.signature += text
		return true
	}
	source, ok := cutFallback(term)
	if !ok {
		return false
	}
	part, ok := keyPartFor(source)
	if !ok {
		return false
	}

	if !slices.Contains(k.parts, part) {
		k.parts = append(k.parts, part)
	}
	k.signature += "<" + part + ">"
	if part == "client" && strings.HasSuffix(source, ".Key") {
		k.bySubscriptionKey = true
		k.signature += "key"
	}
	if part != "ip" && strings.Contains(text, addressExpression) {
		k.fallsBackOnAddress = true
	}
	return true
}

// cutFallback returns the SOURCE of "SOURCE" or "SOURCE ?? FALLBACK". The fallback must
// be a string or the caller's address.
func cutFallback(term expression) (source string, ok bool) {
	alternatives := term.split("??")
	source = alternatives[0].String()
	switch len(alternatives) {
	case 1:
		return source, true
	case 2:
		fallback := alternatives[1].String()
		return source, fallback == addressExpression || stringLiteral.MatchString(fallback)
	default:
		return "", false
	}
}

// keyPartFor returns the key part that reads the same value as the C# in source.
func keyPartFor(source string) (part string, ok bool) {
	for _, known := range keySources {
		match := known.pattern.FindStringSubmatch(source)
		switch {
		case match == nil:
			continue
		case len(match) == 1:
			return known.part, true
		case known.part == "header:":
			return headerKeyPart(match[1]), true
		default:
			return known.part + match[1], true
		}
	}
	return "", false
}

func headerKeyPart(name string) string {
	name = http.CanonicalHeaderKey(name)
	if name == "Host" {
		return "host"
	}
	return "header:" + name
}
