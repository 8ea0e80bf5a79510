package nginx

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// A client is one entry of the config's clients.
type client struct {
	name string
	keys []string // digests, so that the config holds no secret
}

var clientName = regexp.MustCompile(`^[\pL\pN_]([\pL\pN_ .@:/-]{0,60}[\pL\pN_])?$`)

// apiKeyPart matches the headers and query parameters whose names suggest an API key.
var apiKeyPart = regexp.MustCompile(`^(header|query):.*(?i:key|token|auth|secret|client|app)`)

// mapsAPIKeys reports whether the table gives names to API keys. A map of other values,
// such as user agents, picks the requests to count, and must leave the rest uncounted.
func (tb *lookupTable) mapsAPIKeys() bool {
	namesNobody := func(r row) bool { return r.regex != nil || r.value == "" || builtInKeyPart(r.value) != "" }
	return tb.name == "map" && apiKeyPart.MatchString(namedKeyPart(tb.input)) && !isAll(tb.rows, namesNobody)
}

// addClients translates a map from API key to client, and makes key count by client.
func (t *translator) addClients(key *zoneKey, table *lookupTable) error {
	defaultsToAddress := builtInKeyPart(table.defaultValue) == "ip"
	if table.defaultValue != "" && !defaultsToAddress {
		return errors.New(`needs the default "" or the caller's address to become clients`)
	}
	if t.clientMap != nil && t.clientMap != table.directive {
		return errors.New("is a second map of clients, and noren has one list")
	}
	apiKeySource := namedKeyPart(table.input)
	if apiKeySource == "header:authorization" {
		apiKeySource = "bearer"
	}
	clients, err := readClients(table, apiKeySource)
	if err != nil {
		return err
	}

	t.clientMap = table.directive
	t.clients = clients
	t.apiKeySource = apiKeySource
	key.parts = []string{"client"}
	key.mayBeMissing = !defaultsToAddress
	return nil
}

// readClients groups the table's API keys by client, in order of first appearance.
func readClients(table *lookupTable, apiKeySource string) ([]*client, error) {
	var clients []*client
	byName := map[string]*client{}
	for _, row := range table.rows {
		if row.value == table.defaultValue {
			continue
		}
		apiKey := row.input
		if apiKeySource == "bearer" {
			token, ok := strings.CutPrefix(apiKey, "Bearer ")
			if !ok {
				return nil, errors.New("lists credentials that are not bearer tokens")
			}
			apiKey = token
		}
		if apiKey == "" || row.regex != nil || !clientName.MatchString(row.value) {
			return nil, errors.New("must give each API key a fixed name to become clients")
		}

		c := byName[row.value]
		if c == nil {
			c = &client{name: row.value}
			byName[c.name] = c
			clients = append(clients, c)
		}
		digest := sha256.Sum256([]byte(apiKey))
		c.keys = append(c.keys, fmt.Sprintf("sha256:%x", digest))
	}
	if clients == nil {
		return nil, errors.New("names no client")
	}
	return clients, nil
}
