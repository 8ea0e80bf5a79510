package config

import (
	"encoding/hex"
	"errors"
	"strings"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
)

// findClients returns the entries of clients, from this file or the one that it
// names, and makes their names known.
func (r *reader) findClients(v value) []value {
	if v.present() && v.isText() {
		path, _ := v.path()
		content, ok := v.content()
		if !ok {
			return nil
		}
		if v, ok = v.parse(path, content, "the clients file"); !ok {
			return nil
		}
	}
	entries := v.entries(asWritten)
	if len(entries) > maxClients {
		v.failf("there are %d clients; the most is %d", len(entries), maxClients)
		return nil
	}
	r.isClient = make(map[string]bool, len(entries))
	for _, entry := range entries {
		r.clientNames, r.isClient[entry.label] = append(r.clientNames, entry.label), true
	}
	return entries
}

func (r *reader) readClients(entries []value) {
	owners := make(map[identity.Digest]string, len(entries))
	limits := map[string]*rule.Rule{}
	var limitNames []string
	for _, limit := range r.Limits {
		limits[limit.Name], limitNames = limit, append(limitNames, limit.Name)
	}

	for _, entry := range entries {
		name, err := parseLabel(entry.label)
		if err != nil {
			entry.failf("clients: %v", err)
		}
		entry.label = "a client" // its name may be a key, put in the wrong place
		before := len(entry.Problems)
		s := entry.settings("keys", "plan", "group", "timezone", "starts", "limits")
		if !s["keys"].present() && !r.looksUpKeys() && len(entry.Problems) == before {
			entry.failf(`the client has no keys; add keys: ["${ITS_KEY}"]`)
		}

		client := &Client{Caller: identity.Caller{Client: name}}
		client.Plan = r.readClientPlan(s["plan"])
		set(&client.Group, s["group"], parseLabel)
		client.Calendar = readCalendar(s)
		if !s["keys"].present() && r.looksUpKeys() {
			for _, v := range s.given("plan", "group", "timezone", "starts") {
				v.failf("%s has no effect on a client without keys; let client_lookup answer with it", v.label)
			}
		}
		client.Keys = listOf(s["keys"].hidden(), func(text string) (identity.Digest, error) {
			digest, err := parseAPIKey(text)
			if owner, taken := owners[digest]; err == nil && taken && owner != name {
				return digest, errors.New("the client " + owner + " has this key too; give each its own")
			}
			owners[digest] = name
			return digest, err
		})
		for _, override := range s["limits"].entries(asWritten) {
			if limit := limits[override.label]; limit == nil {
				override.failf("no limit is named %q; %s", override.label, LikelyFix(override.label, limitNames))
			} else if planned := limit.ByPlan[client.Plan]; planned != nil {
				limit.ByClient[name] = readOtherNumbers(override, limit.Kind, planned)
			} else {
				limit.ByClient[name] = readOtherNumbers(override, limit.Kind, limit.Limit)
			}
		}
		r.Clients = append(r.Clients, client)
	}
}

func parseAPIKey(text string) (digest identity.Digest, err error) {
	const prefix = "sha256:"
	if len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix) {
		decoded, err := hex.DecodeString(strings.TrimSpace(text[len(prefix):]))
		if err != nil || len(decoded) != len(digest) {
			return digest, errors.New("sha256: takes 64 hex digits, as from: printf %s KEY | sha256sum")
		}
		if digest = identity.Digest(decoded); digest == identity.DigestOf("") {
			return digest, errors.New("this is the digest of nothing; was the key's variable set?")
		}
		return digest, nil
	}
	if _, err := parseHeaderValue(text); err != nil || text == "" || strings.Contains(text, ",") {
		return digest, errors.New("a key is one line of text without a comma, and several go in a [list]")
	}
	return identity.DigestOf(text), nil
}
