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

// A callerFinder works out who sent a logged request, according to the config that is replayed.
type callerFinder struct {
	rules     *rule.Set
	hasLookup bool
	hasJWT    bool

	keyFields []string                      // those of a record's keys that may hold an API key
	byKey     map[string][]*identity.Caller // by a digest as it is logged, which two keys may share
	byName    map[string]*identity.Caller

	log  *logTraits
	view request.View // scratch space
}

func newCallerFinder(c *config.Config, rules *rule.Set, log *logTraits) *callerFinder {
	f := &callerFinder{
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
		f.byKey[shown] = append(f.byKey[shown], client)
		f.byName[client.Client] = client
	}
	return f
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

// ofOtherLog returns the caller of a line of another server's log that names a user. For
// any other line it returns nil, and the engine finds the caller from the logged headers.
func (f *callerFinder) ofOtherLog(logged *request.Request, e *logread.Entry) *identity.Caller {
	user := e.User
	if user == "" {
		return nil
	}
	rules := f.rules
	_ = f.view.Read(logged, &rules.Proxies) // the engine finds the same fault
	credentials, _ := rules.Identity.Read(&f.view)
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
func (f *callerFinder) ofOwnLog(own *accesslog.Record) *identity.Caller {
	caller := identity.Caller{Plan: identity.Anonymous}
	client := f.clientOf(own)
	if client != nil {
		caller = *client
	}
	if !f.hasJWT {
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
	f.log.hasTokenHolder = f.log.hasTokenHolder || hadToken
	return &caller
}

// clientOf returns the owner of the request's API key, or nil.
func (f *callerFinder) clientOf(own *accesslog.Record) *identity.Caller {
	owner, hasKey := f.ownerOfKey(own)
	if !hasKey {
		owner = f.byName[own.Client] // an older log has no digests
	}
	switch {
	case owner != nil:
		return owner
	case f.hasLookup && own.Client != "":
		f.log.lookedUp++
		return &identity.Caller{Client: own.Client, Group: own.Group, Plan: own.Plan}
	case f.hasLookup && hasKey:
		f.log.notLookedUp++
	case !hasKey:
		f.log.withoutAPIKey++
	}
	return nil
}

func (f *callerFinder) ownerOfKey(own *accesslog.Record) (owner *identity.Caller, hasKey bool) {
	for _, field := range f.keyFields {
		digest := own.Keys[field]
		if digest == "" {
			continue
		}
		hasKey = true
		f.log.hasKeyField[field] = true
		for _, client := range f.byKey[digest] {
			if owner == nil || client.Client == own.Client {
				owner = client
			}
		}
	}
	return owner, hasKey
}
