package replay

import (
	"cmp"
	"strings"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/tool/logread"
)

// callerOf finds the client whose key is in another server's log. It returns nil
// if the engine can do that by itself.
func (r *run) callerOf(logged *request.Request, user string) *identity.Caller {
	if user == "" {
		return nil
	}
	rules := r.forOtherLogs.Rules()
	_ = r.view.Read(logged, &rules.Proxies) // the engine finds the same fault
	credentials, _ := rules.Identity.Read(&r.view)
	caller, _ := rules.Identity.ResolveCached(credentials, r.now)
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

// ownCaller prefers what the config now says of a client to what was logged.
func (r *run) ownCaller(e *logread.Entry) *identity.Caller {
	own := e.Own
	caller := identity.Caller{Client: own.Client, Group: own.Group, Plan: own.Plan}
	if known := r.clients[own.Client]; known != nil {
		caller = *known
		if own.User != "" {
			caller.Plan = cmp.Or(caller.Plan, own.Plan)
		}
	}
	caller.User = own.User
	caller.Claims = map[string]string{}
	for part, value := range own.Keys {
		if name, isClaim := strings.CutPrefix(part, "claim:"); isClaim {
			caller.Claims[name] = value
		}
	}
	return &caller
}
