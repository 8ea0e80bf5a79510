package config

import (
	"cmp"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// findClients returns the entries of clients, from this file or the one that it
// names, and makes their names known.
func (rd *reader) findClients(v value) []value {
	if v.present() && v.isScalar() {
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
	rd.isClient = make(map[string]bool, len(entries))
	for _, entry := range entries {
		rd.clientNames = append(rd.clientNames, entry.label)
		rd.isClient[entry.label] = true
	}
	return entries
}

func (rd *reader) readClients(entries []value) {
	cr := clientReader{
		reader:     rd,
		keyOwners:  make(map[identity.Digest]string, len(entries)),
		ruleByName: map[string]*rule.Rule{},
	}
	for _, r := range rd.Limits {
		cr.ruleByName[r.Name] = r
		cr.ruleNames = append(cr.ruleNames, r.Name)
	}
	for _, entry := range entries {
		rd.Clients = append(rd.Clients, cr.readClient(entry))
	}
	rd.checkGroupNames(entries)
}

// checkGroupNames keeps two customers from sharing a name in reports, grants and events.
// There, a client without a group goes by its own name.
func (rd *reader) checkGroupNames(entries []value) {
	billsGroups := slices.ContainsFunc(rd.Limits, func(r *rule.Rule) bool { return isReportable(r) && r.Key.Has(key.Group) })
	if !billsGroups {
		return
	}
	isGroup := map[string]bool{}
	for _, client := range rd.Clients {
		isGroup[client.Group] = true
	}
	for i, client := range rd.Clients {
		if client.Group == "" && len(client.Keys) > 0 && isGroup[client.Client] {
			entries[i].failf("a group has this client's name, so their usage could not be told apart; put the client in a group, or rename one of them")
		}
	}
}

// A clientReader is a reader with the indexes that reading many clients needs.
type clientReader struct {
	*reader
	keyOwners  map[identity.Digest]string
	ruleByName map[string]*rule.Rule
	ruleNames  []string
}

func (cr *clientReader) readClient(v value) *Client {
	name, err := parseClientOrGroupName(v.label)
	if err != nil {
		v.failf("clients: %v", err)
	}
	v.label = "a client" // messages hide its name, which may be a key in the wrong place
	problemsBefore := len(v.Problems)
	s := v.settings(clientSettings)
	wellFormed := len(v.Problems) == problemsBefore
	hasKeys := s["keys"].present()
	if wellFormed && !hasKeys && !cr.hasClientLookup() {
		v.failf(`the client has no keys; add keys: ["${ITS_KEY}"]`)
	}

	client := &Client{Caller: identity.Caller{Client: name}}
	client.Plan = cr.readClientPlan(s["plan"])
	parseInto(&client.Group, s["group"], parseClientOrGroupName)
	client.Calendar = readCalendar(s)
	if !hasKeys && cr.hasClientLookup() {
		for _, setting := range s.given("plan", "group", "timezone", "starts") {
			setting.failf("%s has no effect on a client without keys; let client_lookup answer with it", setting.label)
		}
	}
	client.Keys = cr.readAPIKeys(s["keys"].asSecret(), name)
	cr.readOverrides(s["limits"], client)
	return client
}

func (cr *clientReader) readAPIKeys(v value, clientName string) []identity.Digest {
	return listOf(v, func(text string) (identity.Digest, error) {
		digest, err := ParseAPIKey(text)
		owner, taken := cr.keyOwners[digest]
		if err == nil && taken && owner != clientName {
			return digest, errors.New("the client " + owner + " has this key too; give each its own")
		}
		cr.keyOwners[digest] = clientName
		return digest, err
	})
}

// readOverrides reads a client's own limits. Each starts from that of its plan.
func (cr *clientReader) readOverrides(v value, client *Client) {
	for _, override := range v.entries(asWritten) {
		r := cr.ruleByName[override.label]
		if r == nil {
			override.failf("no limit is named %q; %s", override.label, LikelyFix(override.label, cr.ruleNames))
			continue
		}
		base := cmp.Or(r.ByPlan[client.Plan], r.Limit)
		r.ByClient[client.Client] = cr.readOverride(override, r, base)
	}
}

// ParseAPIKey reads a key, or its digest.
func ParseAPIKey(text string) (digest identity.Digest, err error) {
	const prefix = "sha256:"
	if len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix) {
		decoded, err := hex.DecodeString(strings.TrimSpace(text[len(prefix):]))
		if err != nil || len(decoded) != len(digest) {
			return digest, errors.New("sha256: takes 64 hex digits, as from: printf %s KEY | sha256sum")
		}
		digest = identity.Digest(decoded)
		if digest == identity.DigestOf("") {
			return digest, errors.New("this is the digest of nothing; was the key's variable set?")
		}
		return digest, nil
	}
	if _, err := parseHeaderValue(text); err != nil || text == "" || strings.Contains(text, ",") {
		return digest, errors.New("a key is one line of text without a comma, and several go in a [list]")
	}
	return identity.DigestOf(text), nil
}
