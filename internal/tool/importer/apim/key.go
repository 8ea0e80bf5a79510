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

const (
	addressExpression = "context.Request.IpAddress"
	bearerToken       = `context.Request.Headers.GetValueOrDefault("Authorization","").AsJwt()`
)

// These are the pieces of the patterns in keySources.
const (
	requestPattern = `(?:context\.Request|request)`

	// lookupPattern matches .GetValueOrDefault("NAME", DEFAULT), and captures NAME.
	lookupPattern  = `\.GetValueOrDefault\("(` + namePattern + `)"(?:,` + defaultPattern + `)?\)`
	namePattern    = `[!#-+\--\[\]-~]+` // visible ASCII without a quote, comma or backslash
	defaultPattern = `(?:"[^"]*"|null|[sS]tring\.Empty|context\.Request\.IpAddress)`

	// indexPattern matches ["NAME"][0] and its like, and captures NAME.
	indexPattern = `\["(` + namePattern + `)"\](?:\[0\]|\.First(?:OrDefault)?\(\))`

	// jwtPattern matches the usual ways to parse the Authorization header as a JWT.
	jwtPattern           = authorizationPattern + `(?:` + dropSchemePattern + `)?\.AsJwt\(\)`
	authorizationPattern = requestPattern + `\.Headers\.GetValueOrDefault\("(?i:authorization)"(?:,"")?\)`
	dropSchemePattern    = `\.Split\(' ?'\)(?:\[1\]|\.Last\(\))|\.Replace\("Bearer ",""\)`
)

// keySources are the expressions that have a counterpart among noren's key parts. If a
// pattern captures a name, that goes after the part.
var keySources = []struct {
	part    string
	pattern *regexp.Regexp
}{
	{part: "ip", pattern: anchored(requestPattern + `\.IpAddress`)},
	{part: "client", pattern: anchored(`context\.Subscription\.(?:Id|Key|Name)`)},
	{part: "method", pattern: anchored(requestPattern + `\.Method`)},
	{part: "host", pattern: anchored(requestPattern + `\.OriginalUrl\.Host`)},
	{part: "header:", pattern: anchored(requestPattern + `\.Headers` + lookupPattern)},
	{part: "header:", pattern: anchored(requestPattern + `\.Headers` + indexPattern)},
	{part: "path", pattern: anchored(requestPattern + `\.(?:Original)?Url\.Path`)},
	{part: "query:", pattern: anchored(requestPattern + `\.(?:Original)?Url\.Query` + lookupPattern)},
	{part: "user", pattern: anchored(jwtPattern + `\.Subject`)},
	{part: "claim:", pattern: anchored(jwtPattern + `\.Claims` + lookupPattern)},
	{part: "claim:", pattern: anchored(jwtPattern + `\.Claims` + indexPattern)},
}

var (
	stringLiteral = anchored(`"(?:[^"\\]|\\.)*"`)
	defaultValue  = anchored(defaultPattern)
)

// anchored compiles a pattern that must match the whole text.
func anchored(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)$`) }

// hasNamedValue reports whether text refers to a {{named value}}, which Azure keeps
// outside the document.
func hasNamedValue(text string) bool { return strings.Contains(text, "{{") }

// parseCounterKey reads fixed text, or an expression that concatenates strings and
// known sources.
func parseCounterKey(value string, v variables) (key counterKey, ok bool) {
	if value == "" || hasNamedValue(value) {
		return counterKey{}, false
	}
	if !isExpression(value) {
		return counterKey{parts: []string{"global"}, signature: strconv.Quote(value)}, true
	}
	ok = key.addExpression(v.parse(value))
	if len(key.parts) == 0 {
		key.parts = []string{"global"}
	}
	return key, ok
}

// addExpression adds a string, a known source that may have a fallback, or a sum of these.
func (k *counterKey) addExpression(e expression) (ok bool) {
	text := e.String()
	if stringLiteral.MatchString(text) {
		k.signature += text
		return true
	}
	source, fallback := cutFallback(e)
	if terms := e.split("+"); fallback == "" && len(terms) > 1 {
		for _, term := range terms {
			if ok := k.addExpression(term); !ok {
				return false
			}
		}
		return true
	}
	if fallback != "" && !defaultValue.MatchString(fallback) {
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

// cutFallback splits "SOURCE ?? FALLBACK", or a ?: that tests whether SOURCE is there. Of
// any other expression it returns the whole, and no fallback.
func cutFallback(e expression) (source, fallback string) {
	if sides := e.split("?"); len(sides) == 2 {
		if branches := sides[1].split(":"); len(branches) == 2 {
			test := sides[0].String()
			ifTrue, ifFalse := branches[0].String(), branches[1].String()
			if testsFor(presenceTest, test, ifTrue) {
				return ifTrue, ifFalse
			}
			if testsFor(absenceTest, test, ifFalse) {
				return ifFalse, ifTrue
			}
		}
	} else if sides := e.split("??"); len(sides) == 2 {
		return sides[0].String(), sides[1].String()
	}
	return e.String(), ""
}

// These capture what they test: an object, a value, or a quoted name.
var (
	presenceTest = anchored(`([^&|]+)!=null|![sS]tring\.IsNullOr\w+\(([^&|]+)\)|[^!&|]+\.ContainsKey\(("[^"]+")\)`)
	absenceTest  = anchored(`([^&|]+)==null|[sS]tring\.IsNullOr\w+\(([^&|]+)\)`)
)

// testsFor reports whether test fits the pattern, and is about what source reads.
func testsFor(pattern *regexp.Regexp, test, source string) bool {
	match := pattern.FindStringSubmatch(test)
	return match != nil && strings.Contains(source, strings.Join(match[1:], ""))
}

// keyPartFor returns the key part that reads the same value as the C# in source.
func keyPartFor(source string) (part string, ok bool) {
	source = strings.TrimSuffix(source, ".ToString()")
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
