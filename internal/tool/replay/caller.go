package replay

import (
	"strings"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/tool/logread"
)

// callers works out who sent a logged request, according to the config that is replayed.
type callers struct {
	rules     *rule.Set
	hasLookup bool
	hasJWT    bool

	keyFields []string                      // those of a record's keys that may hold an API key
	byKey     map[string][]*identity.Caller // by a digest as it is logged, which two keys may share
	byName    map[string]*identity.Caller

	log  *logTraits
	view request.View // scratch space
}

func newCallers(c *config.Config, rules *rule.Set, log *logTraits) *callers {
	cs := &callers{
		rules:     rules,
		hasLookup: c.Lookup != nil,
		hasJWT:    c.JWT != nil,
		keyFields: keyFieldsOf(c),
		byKey:     map[string][]*identity.Caller{},
		byName:    map[string]*identity.Caller{},
		log:       log,
	}
	for digest, client := range rules.Identity.Clients {
		shown := key.ShowDigest(digest)
		cs.byKey[shown] = append(cs.byKey[shown], client)
		cs.byName[client.Client] = client
	}
	return cs
}

func keyFieldsOf(c *config.Config) (fields []string) {
	if len(c.Clients) == 0 && c.Lookup == nil {
		return nil
	}
	for _, location := range c.APIKey {
		fields = append(fields, rule.KeyPartAt(location).String())
	}
	return fields
}

// ofOtherLog finds the client whose key is in another server's log. It returns nil
// if the engine can do that by itself.
func (cs *callers) ofOtherLog(logged *request.Request, e *logread.Entry) *identity.Caller {
	user := e.User
	if user == "" {
		return nil
	}
	rules := cs.rules
	_ = cs.view.Read(logged, &rules.Proxies) // the engine finds the same fault
	credentials, _ := rules.Identity.Read(&cs.view)
	caller, _ := rules.Identity.ResolveCached(credentials, e.Time)
	caller.User = user
	if rules.IsCredential(user) || looksLikeKey(user) {
		caller.User = string(key.AppendDigest(nil, user))
	}
	if caller.Client == "" {
		caller.Plan = ""
	}
	return &caller
}

// looksLikeKey reports whether a Basic user name is too long for a person's, and no
// email address. Many APIs take their keys there, and the config may not list them.
func looksLikeKey(user string) bool {
	const minKeyBytes = 16
	return len(user) >= minKeyBytes && !strings.Contains(user, "@")
}

// ofOwnLog prefers what the config now says of a caller to what was logged.
func (cs *callers) ofOwnLog(own *accesslog.Record) *identity.Caller {
	caller := identity.Caller{Plan: identity.Anonymous}
	client := cs.clientOf(own)
	if client != nil {
		caller = *client
	}
	if !cs.hasJWT {
		return &caller
	}

	caller.User = own.User
	caller.Claims = map[string]string{}
	for part, value := range own.Keys {
		if name, isClaim := strings.CutPrefix(part, "claim:"); isClaim {
			caller.Claims[name] = value
		}
	}
	hadToken := own.User != "" || len(caller.Claims) > 0 || (own.Client == "" && own.Plan != identity.Anonymous)
	if hadToken && (client == nil || client.Plan == "") {
		caller.Plan = own.Plan
	}
	cs.log.hasTokenHolder = cs.log.hasTokenHolder || hadToken
	return &caller
}

// clientOf returns the owner of the request's API key, or nil.
func (cs *callers) clientOf(own *accesslog.Record) *identity.Caller {
	owner, hasKey := cs.ownerOfKey(own)
	if !hasKey {
		owner = cs.byName[own.Client] // an older log has no digests
	}
	switch {
	case owner != nil:
		return owner
	case cs.hasLookup && own.Client != "":
		cs.log.lookedUp++
		return &identity.Caller{Client: own.Client, Group: own.Group, Plan: own.Plan}
	case cs.hasLookup && hasKey:
		cs.log.notLookedUp++
	case !hasKey:
		cs.log.withoutAPIKey++
	}
	return nil
}

func (cs *callers) ownerOfKey(own *accesslog.Record) (owner *identity.Caller, hasKey bool) {
	for _, field := range cs.keyFields {
		digest := own.Keys[field]
		if digest == "" {
			continue
		}
		hasKey = true
		cs.log.hasKeyField[field] = true
		for _, client := range cs.byKey[digest] {
			if owner == nil || client.Client == own.Client {
				owner = client
			}
		}
	}
	return owner, hasKey
}
