package nginx

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A zoneKey says whom a zone counts, and which requests its key is empty for.
type zoneKey struct {
	usable        bool
	parts         []string // none for one count
	byServer      bool
	match, except []string // fields of a condition
	mayBeMissing  bool     // and nginx then counts otherwise than by address
}

var (
	variablePattern = regexp.MustCompile(`\$\{\w+\}|\$\w*`)
	noBraces        = strings.NewReplacer("{", "", "}", "")

	plainKeys = map[string]string{
		"$binary_remote_addr": "ip", "$remote_addr": "ip", "$host": "host", "$http_host": "host",
		"$uri": "path", "$document_uri": "path", "$request_method": "method",
	}
)

// variableName returns the spelling that variables are looked up by.
func variableName(text string) string { return strings.ToLower(noBraces.Replace(text)) }

// carriedPart returns the key for a variable that reads a header, cookie or query parameter.
func carriedPart(variable string) string {
	switch kind, name, _ := strings.Cut(noBraces.Replace(variable), "_"); {
	case !headerName.MatchString(name):
		return ""
	case kind == "$http":
		return "header:" + strings.ToLower(strings.ReplaceAll(name, "_", "-"))
	case kind == "$cookie":
		return "cookie:" + name
	case kind == "$arg":
		return "query:" + name
	default:
		return ""
	}
}

func (t *translator) readKey(z *zone) *zoneKey {
	k := &zoneKey{}
	if err := t.resolve(k, z.arg(0), 0); err != nil {
		t.gap(z.directive, "zone %s is left out, with its limits: %v", z.label, err)
	} else {
		k.usable = true
	}
	return k
}

func (t *translator) resolve(k *zoneKey, expression string, depth int) error {
	if expression == "" {
		return errors.New("its key is always empty")
	}
	if definition := t.variables[variableName(expression)]; definition != nil {
		if depth > maxNesting {
			return fmt.Errorf("%s depends on itself", expression)
		}
		counted, err := t.resolveTable(k, definition)
		if err != nil {
			return fmt.Errorf("%s (%s) %w", expression, definition.place(), err)
		}
		if counted == "" {
			return nil
		}
		return t.resolve(k, counted, depth+1)
	}
	for _, variable := range variablePattern.FindAllString(expression, -1) {
		name := variableName(variable)
		part := plainKeys[name]
		switch {
		case name == "$server_name":
			k.byServer = true
			continue
		case name == "$server_port":
			continue // there is one listener
		case t.variables[name] != nil:
			return fmt.Errorf("%s is translated only as a whole key", variable)
		case name == "$request_uri":
			return fmt.Errorf("%s holds the query, which no key of noren does; $uri becomes key: path", variable)
		case part == "":
			if part = carriedPart(variable); part == "" {
				return fmt.Errorf("noren has no key like %s", variable)
			}
			k.mayBeMissing = true
		}
		if !slices.Contains(k.parts, part) {
			k.parts = append(k.parts, part)
		}
	}
	return nil
}

type client struct {
	name string
	keys []string // digests, so that the config holds no secret
}

// addClients translates a map from API key to client.
func (t *translator) addClients(k *zoneKey, m *table) error {
	place := carriedPart(m.source)
	byAddress := plainKeys[variableName(m.byDefault)] == "ip"
	if m.byDefault != "" && !byAddress {
		return errors.New(`needs the default "" or the caller's address to become clients`)
	}
	if t.clientMap != nil && t.clientMap != m.directive {
		return errors.New("is a second map of clients, and noren has one list")
	}
	var clients []client
	positions := map[string]int{}
	for _, row := range m.rows {
		key := row.from
		if row.to == m.byDefault {
			continue
		}
		if carriedPart(m.source) == "header:authorization" {
			var ok bool
			if key, ok = strings.CutPrefix(key, "Bearer "); !ok {
				return errors.New("lists credentials that are not bearer tokens")
			}
			place = "bearer"
		}
		if key == "" || !clientName.MatchString(row.to) {
			return errors.New("must give each API key a fixed name to become clients")
		}
		if _, known := positions[row.to]; !known {
			positions[row.to], clients = len(clients), append(clients, client{name: row.to})
		}
		c := &clients[positions[row.to]]
		c.keys = append(c.keys, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(key))))
	}
	if clients == nil {
		return errors.New("names no client")
	}
	t.clientMap, t.clients, t.apiKey = m.directive, clients, place
	k.parts, k.mayBeMissing = []string{"client"}, !byAddress
	return nil
}

var clientName = regexp.MustCompile(`^[\pL\pN_]([\pL\pN_ .@:/-]{0,60}[\pL\pN_])?$`)
