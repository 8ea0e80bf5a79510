package config

import "testing"

func TestARouteThatSetsAKeyIsNotLeftOpenByMistake(t *testing.T) {
	const (
		clients = "clients: {ann: {keys: [k], plan: pro}}\n"
		setsKey = "set_headers: {Authorization: ours}"
		route   = "\nroutes: [{name: llm, match: {path: /v1/}, " + setsKey + "}]"
		rejects = "key: client, on_missing_key: reject"
		open    = "callers without a known key or token could use it"
	)
	withLimit := func(settings string) string { return clients + limit("quota: 9/day, "+settings) + route }
	withRoute := func(settings string) string { return clients + "limits: []\nroutes: [{" + settings + "}]" }

	expectOneProblem(t, map[string]string{
		withLimit("key: client"):                                                   open,
		withLimit("key: global"):                                                   open,
		withLimit("key: 'header:X-Team', on_missing_key: reject"):                  open,
		withLimit(rejects + ", dry_run: true"):                                     open,
		withLimit(rejects + ", match: {method: POST}"):                             open,
		withLimit(rejects + ", match: {path: /v1/chat}"):                           open,
		withLimit("key: client, cost: tokens, on_missing_key: ip"):                 open,
		withLimit("key: 'header:X-Team', cost: tokens"):                            open,
		withRoute(setsKey + ", match: {plan: [pro, anonymous]}"):                   open,
		"dry_run: true\n" + withLimit(rejects):                                     open,
		"jwt: {secret: s}\nlimits: []" + route:                                     open,
		"clients: {}\n" + limit("quota: 9/day, key: global, cost: tokens") + route: open,
		withRoute("allow_anonymous: true"):                                         "has no effect",
	})
	expectValid(t,
		withLimit(rejects),
		withLimit(rejects+", match: {route: llm}"),
		withLimit(rejects+", match: {path: /}"),
		withLimit(rejects+", except: {path: /v1/health}"),
		withLimit("key: global, cost: tokens"),
		withLimit("key: client, cost: tokens, dry_run: true, match: {model: big}"),
		withRoute(setsKey+", allow_anonymous: true"),
		withRoute(setsKey+", match: [{client: ann}, {plan: pro}]"),
		withRoute("set_headers: {X-From: edge}"),
		"limits: []"+route, // it knows no callers, so it is plainly for everyone
	)
}
