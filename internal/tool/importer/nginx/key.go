package nginx

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

// A zoneKey says whom a zone counts, and which requests it counts at all. nginx does
// not count a request whose key is empty.
type zoneKey struct {
	zone          *directive         // where notes on the key are reported
	parts         []string           // as the config writes them; nil if all requests share one count
	hasServerName bool               // each server then gets a limit of its own
	selection     importer.Selection // the requests that have a key
	mayBeMissing  bool               // a request can lack a part, and noren then counts it differently from nginx
}

var (
	variablePattern = regexp.MustCompile(`\$\{\w+\}|\$\w*`)
	braceRemover    = strings.NewReplacer("{", "", "}", "")
)

// variableName returns the spelling that variables are looked up by.
func variableName(text string) string { return strings.ToLower(braceRemover.Replace(text)) }

// builtInKeyPart returns the key part for a variable that every request has, or "".
func builtInKeyPart(variable string) string {
	switch variableName(variable) {
	case "$binary_remote_addr", "$remote_addr":
		return "ip"
	case "$host", "$http_host":
		return "host"
	case "$uri", "$document_uri":
		return "path"
	case "$request_method":
		return "method"
	default:
		return ""
	}
}

// namedKeyPart returns the key part for a variable that names a header, a cookie or a
// query parameter, or "".
func namedKeyPart(variable string) string {
	family, name, _ := strings.Cut(braceRemover.Replace(variable), "_")
	if !headerName.MatchString(name) {
		return ""
	}
	switch family {
	case "$http":
		return "header:" + strings.ToLower(strings.ReplaceAll(name, "_", "-"))
	case "$cookie":
		return "cookie:" + name
	case "$arg":
		return "query:" + name
	default:
		return ""
	}
}

// readKey gives the zone its key, or a problem.
func (t *translator) readKey(z *zone) {
	z.key = &zoneKey{zone: z.directive}
	if err := t.resolveKey(z.key, z.arg(0), 0); err != nil {
		z.problem = "has a key that cannot be translated: " + err.Error()
	}
}

// resolveKey fills in key from expression. depth is how many geo or map blocks have
// been followed to get here.
func (t *translator) resolveKey(key *zoneKey, expression string, depth int) error {
	if expression == "" {
		return errors.New("it is always empty")
	}
	definition := t.variables[variableName(expression)]
	if definition == nil {
		return t.addVariables(key, expression)
	}
	if depth > maxNesting {
		return fmt.Errorf("%s depends on itself", expression)
	}
	next, err := t.resolveTable(key, definition)
	if err != nil {
		return fmt.Errorf("%s (%s) %w", expression, definition.position(), err)
	}
	if next == "" {
		return nil
	}
	return t.resolveKey(key, next, depth+1)
}

// addVariables adds a part to key for each variable in expression. The text between
// the variables is the same for all requests, so it does not matter.
func (t *translator) addVariables(key *zoneKey, expression string) error {
	for _, variable := range variablePattern.FindAllString(expression, -1) {
		name := variableName(variable)
		switch {
		case name == "$server_name":
			key.hasServerName = true
		case name == "$server_port":
			// noren has one listener, so the port is the same for all requests.
		case t.variables[name] != nil:
			return fmt.Errorf("%s is translated only as a whole key", variable)
		case name == "$request_uri":
			key.addPart("path")
			t.noteAs(importer.Changed, key.zone, variable, "noren counts by the path alone, so requests that differ in their query share a count")
		case name == "$proxy_protocol_addr" && t.proxyProtocol:
			key.addPart("ip")
		case name == "$http_x_forwarded_for" && t.LimitsOnly:
			key.addPart("ip")
			t.noteAs(importer.Changed, key.zone, variable, "nginx tells noren only $remote_addr; have that be the caller's with set_real_ip_from")
		case builtInKeyPart(variable) != "":
			key.addPart(builtInKeyPart(variable))
		case namedKeyPart(variable) != "":
			key.addPart(namedKeyPart(variable))
			key.mayBeMissing = true
		default:
			return fmt.Errorf("noren has no key like %s", variable)
		}
	}
	return nil
}

func (k *zoneKey) addPart(part string) { k.parts = appendNew(k.parts, part) }
