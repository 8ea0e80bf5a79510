package config

import "slices"

// This file lists every setting. docs/configuration.md says more of each.

var topSettings = properties{
	{"listen", anyAddress, "Where the gateway listens. The default is 127.0.0.1:8080, and :8080 is every interface."},
	{"tls", mapping(tlsSettings, "cert", "key"), "Serves HTTPS and HTTP/2."},
	{"upstream", anyUpstream, "The API for requests that no route takes: a URL, unix:PATH, or a list of replicas."},
	{"upstream_ca", anyText, "A PEM file of authorities to trust for https upstreams, besides the system's."},
	{"upstream_timeout", anyDuration, "How long the upstream may take to begin its response."},
	{"shutdown_timeout", anyDuration, "How long a stop may take."},
	{"routes", oneOrList(mapping(routeSettings)), "Parts of the API. The first route that matches takes the request."},
	{"trusted_proxies", oneOrList(anyNetwork), "The addresses or ranges of proxies that may name the caller."},
	{"proxy_protocol", anyBool, "Requires a PROXY protocol header on each connection from trusted_proxies."},
	{"client_ip_header", textLike("X-Forwarded-For", "Forwarded"), "The header in which trusted proxies name the caller."},
	{"ipv6_prefix", anyAmount, "IPv6 addresses within one prefix of this length count as one. The default is 64."},
	{"api_key", oneOrList(textLike("header:X-API-Key", "bearer", "query:NAME")), "Where requests carry their API key."},
	{"clients", namedEntries(mapping(clientSettings)).or(anyText), "The owners of API keys, by name, or the path of a file that lists them."},
	{"client_lookup", mapping(lookupSettings, "url"), "Asks a service of yours who owns an API key."},
	{"jwt", mapping(jwtSettings), "Verifies bearer tokens, so that limits can count by user or claim."},
	{"usage_path", textLike("/usage"), "The path at which callers read their own allowances."},
	{"admin", mapping(adminSettings), "Opens the listener for the dashboard, metrics and probes."},
	{"limits", oneOrList(mapping(ruleSettings, "name")), "The limits. Every one that matches a request applies to it."},
	{"dry_run", anyBool, "Makes every limit and capacity a dry run."},
	{"store", mapping(storeSettings), "Where counts are kept. The default is a file beside the config."},
	{"headers", oneOrList(wordOf(dialects)), "The styles of rate-limit headers to send. [] sends none."},
	{"cors_origins", oneOrList(textLike("https://app.example.com")), "The origins whose pages may read refusals and limit headers."},
	{"access_log", anyText.suggesting(LogToStdout, LogOff), "Where requests are logged: stdout, off or the path of a file."},
	{"forward_auth", mapping(forwardAuthSettings), "Opens the listener at which nginx, Caddy, Traefik or Envoy asks for decisions."},
	{"fast_lane", anyBool, "false serves every request with Go's net/http, which takes more CPU."},
	{"max_body", anySize, "The largest request body that a limit reads."},
	{"models", namedEntries(mapping(modelSettings)), "The prices and caps of language models, by name. * stands for any text."},
	{"notify", mapping(notifySettings, "url", "secret"), "Posts a signed event as a quota fills."},
	{"capacity", anyCapacity, "Finds what the backend can take, and sheds the rest fairly: auto, a number of slots, or off."},
}

// The shapes that several settings have.
var (
	anyAddress  = anyAmount.suggesting("127.0.0.1:8080") // a number is a port
	anyUpstream = oneOrList(textLike("http://127.0.0.1:9001"))
	anyNetwork  = textLike("10.0.0.0/8")
	anyDuration = textLike("30s", "5m", "1h")
	anySize     = anyAmount.suggesting("32MiB", "1GB")
	anyTexts    = oneOrList(anyText)
	anyCapacity = mapping(capacitySettings).or(anyText.suggesting("auto", "off"))
	anyOverride = mapping(limitSettings).or(anyAmount.suggesting("unlimited"))
	anyKey      = oneOrList(textLike("ip", "client", "group", "user", "host", "method", "path", "route", "model", "global",
		"header:NAME", "cookie:NAME", "query:NAME", "body:FIELD", "param:NAME", "claim:NAME"))
)

var tlsSettings = properties{
	{"cert", anyText, "The PEM file of the certificate and its chain."},
	{"key", anyText, "The PEM file of the private key."},
}

var adminSettings = properties{
	{"listen", anyAddress.suggesting(DefaultAdminListen), "Where it listens."},
	{"token", anyText, "The secret that administrators send. It is required off loopback."},
}

var forwardAuthSettings = properties{
	{"listen", anyAddress.suggesting(defaultForwardAuthListen), "Where it listens."},
}

var notifySettings = properties{
	{"url", textLike(), "Where events are posted."},
	{"secret", textLike(), "Signs each event. It is whsec_ and then base64."},
	{"at", oneOrList(textLike("80%", "100%")), "The shares of a quota at which to post."},
}

var routeSettings = properties{
	{"name", anyText, "The name by which limits and metrics refer to the route."},
	{"match", oneOrList(mapping(routeConditionFields)), "The requests that it takes. Without this, it takes all that are left."},
	{"upstream", anyUpstream, "Where they go, if not to the top-level upstream."},
	{"upstream_timeout", anyDuration, "How long its upstream may take to begin a response."},
	{"strip_prefix", textLike("/api"), "The start of the path that is removed before forwarding."},
	{"set_headers", namedEntries(anyText), "Headers to set on the way to the upstream. An empty value removes one."},
	{"allow_anonymous", anyBool, "Confirms that callers without a known key or token may use the key that the route sets."},
	{"capacity", anyCapacity, "The capacity of the route's own upstream."},
}

var capacitySettings = properties{
	{"concurrency", anyAmount.suggesting("auto"), "How many requests the backend works on at once, or auto."},
	{"wait", anyDuration, "The longest that a request waits for a slot. The default is 1s."},
	{"key", anyKey, "Who gets a fair share. The default is the client, else the user."},
	{"weights", namedEntries(anyAmount), "The size of a share, by plan. The default is 1."},
	{"except", oneOrList(mapping(capacityConditionFields)), "The requests that need no slot."},
	{"dry_run", anyBool, "Lets every request pass at once, and shows what would be shed."},
}

var routeConditionFields = properties{
	{"path", oneOrList(textLike()), "/login exactly, /api/ and all below it, or /orders/{id} with any one segment."},
	{"path_regex", anyTexts, "An RE2 expression that finds a match in the decoded path."},
	{"method", oneOrList(textLike(commonMethods...)), "The request's method."},
	{"host", anyTexts, "The request's host. *.example.com covers its subdomains."},
	{"header", namedEntries(anyTexts), `Values by header. "*" asks only that the header is there.`},
	{"ip", oneOrList(anyNetwork), "An address or a range that the caller is in."},
	{"client", anyTexts, "The name of the calling client."},
	{"plan", anyTexts, "The caller's plan."},
}

var capacityConditionFields = slices.Concat(routeConditionFields, properties{
	{"route", anyTexts, "The name of the request's route."},
})

// Only a rule's conditions may need the body.
var ruleConditionFields = slices.Concat(capacityConditionFields, properties{
	{"model", anyTexts, "The language model that is called. * stands for any text."},
	{"body", namedEntries(anyTexts), "Values by field of the request's body, such as {user.role: admin}."},
})

// ruleSettings are all the settings of one entry under limits.
var ruleSettings = slices.Concat(properties{
	{"name", anyText, "A unique name, which headers and logs show."},
	{"key", anyKey, "Whom to count. The default is ip, and a list combines keys."},
	{"match", oneOrList(mapping(ruleConditionFields)), "The requests that it applies to. The default is all."},
	{"except", oneOrList(mapping(ruleConditionFields)), "The requests that it leaves out."},
	{"plans", namedEntries(anyOverride), "Other numbers by plan, or unlimited, or default."},
	{"timezone", textLike("UTC", "Europe/Paris"), "The time zone in which a period renews."},
	{"starts", anyText, "When the first period starts, which sets when the others do."},
	{"cost", mapping(costSettings).or(anyAmount.suggesting("tokens")), "What one request counts as: a number, a price, tokens, or what its response says."},
	{"count_if", mapping(countIfSettings, "status"), "Counts only the requests that get some responses."},
	{"count_refused", anyBool, "Counts refused requests too, so that a caller that keeps trying stays out."},
	{"ban", anyDuration, "How long a refused key stays out."},
	{"on_missing_key", wordOf(missingKeyChoices), "For a request that lacks the key: count it by address, answer 401, or leave it uncounted."},
	{"counter", anyText, "Limits that name one counter share each key's count. The default is the limit's name."},
	{"status", anyAmount, "The status of a refusal. The default is 429."},
	{"body", anyText, "The body of a refusal, as text or as JSON in a string."},
	{"header_names", mapping(headerNameSettings), "Further headers in which to send this limit's numbers."},
	{"dry_run", anyBool, "Counts and logs, but never delays or refuses."},
	{"scope", wordOf(scopes), "With Redis: one shared count, the whole limit on each node, or a split among the nodes."},
	{"on_store_error", wordOf(storeErrorChoices), "While Redis fails: allow each gateway a local share, allow everything, or refuse."},
}, limitSettings)

// limitSettings are those that a plan or a client may override.
var limitSettings = slices.Concat(properties{
	{"algorithm", wordOf(algorithms), "How a rate is counted."},
	{"burst", anyAmount, "How much a bucket admits at once."},
	{"queue", anyAmount, "How many requests may wait their turn instead of being refused."},
	{"overage", anyAmount.suggesting("allow", "none", "20%"), "How far a caller may go beyond a quota or bandwidth."},
}, kindSettings)

// kindSettings hold a rule's amount. Each is a [rule.Kind].
var kindSettings = properties{
	{"rate", textLike("10/s", "100/1m"), "So many requests in so long."},
	{"quota", textLike("10000/month", "500/day"), "So many requests, or so much money, in a calendar period."},
	{"bandwidth", textLike("10GB/month"), "So many bytes in a calendar period."},
	{"concurrency", anyAmount, "So many requests at a time."},
}

var costSettings = properties{
	{"header", anyText, "The response header that tells the cost."},
	{"json", anyTexts, "The field of the JSON response that tells the cost."},
	{"estimate", anyAmount, "What is reserved until the response tells the cost."},
}

var countIfSettings = properties{
	{"status", oneOrList(anyAmount.suggesting("4xx", "5xx")), "The statuses that count, such as [401, 5xx]."},
}

var headerNameSettings = properties{
	{"limit", anyText, "The header for the limit's amount."},
	{"remaining", anyText, "The header for what is left."},
	{"retry_after", anyText, "The header for the seconds to wait."},
}

var clientSettings = properties{
	{"keys", anyTexts, "The client's API keys, or their digests as sha256:HEX."},
	{"plan", anyText, "Its plan."},
	{"group", anyText, "The group with which it shares limits by group."},
	{"timezone", textLike("UTC", "Europe/Paris"), "The time zone in which its periods renew."},
	{"starts", anyText, "When its first period starts."},
	{"limits", namedEntries(anyOverride), "Numbers of its own, by the name of the limit."},
}

var lookupSettings = properties{
	{"url", textLike(), "The service that knows the keys."},
	{"ttl", anyDuration, "How long an answer is cached. The default is 1m."},
}

var jwtSettings = properties{
	{"jwks_url", textLike(), "Where the issuer publishes its public keys."},
	{"jwks_file", anyText, "A file of the issuer's public keys."},
	{"secret", anyText, "The shared secret of tokens that are signed with HMAC."},
	{"issuer", anyTexts, "The issuers to accept."},
	{"audience", anyTexts, `The audiences to accept, or "*" for all. It is required with public keys.`},
	{"plan_claim", anyText, "The claim that names the caller's plan."},
}

var modelSettings = slices.Concat(properties{
	{"max_output", anyAmount, "The output tokens to reserve for a call that sets no cap."},
	{"tiers", namedEntries(mapping(priceSettings, "input")), "Other prices, by service tier."},
}, priceSettings)

var priceSettings = properties{
	{"input", anyAmount, "The price of a million input tokens, such as $1.25."},
	{"cached", anyAmount, "The price of a million tokens that are read from the cache."},
	{"cache_write", anyAmount, "The price of a million tokens that are written to the cache."},
	{"cache_write_long", anyAmount, "The price of a million tokens that are cached for an hour."},
	{"output", anyAmount, "The price of a million output tokens."},
}

var storeSettings = properties{
	{"max_memory", anySize, "The most memory that counters may take."},
	{"path", anyText.suggesting("none"), "The state file, or none to count in memory only."},
	{"redis", mapping(redisSettings).or(textLike("redis://127.0.0.1:6379")), "The Redis or Valkey through which gateways count together."},
	{"prefix", anyText, "The start of every Redis key. The default is noren:."},
	{"timeout", anyDuration, "How long Redis may take to answer."},
	{"wait", anyDuration, "How long into an outage requests under a quota wait for Redis."},
	{"nodes", anyAmount, "The number of gateways. By default they count each other."},
}

var redisSettings = properties{
	{"url", textLike("redis://127.0.0.1:6379"), "One server. rediss:// uses TLS."},
	{"cluster", oneOrList(textLike()), "Some nodes of a Redis Cluster, as HOST:PORT."},
	{"sentinels", oneOrList(textLike()), "The sentinels, as HOST:PORT."},
	{"master", anyText, "The sentinels' name for the primary."},
	{"username", anyText, "The user to log in as."},
	{"password", anyText, "That user's password."},
	{"sentinel_username", anyText, "The user to log in to the sentinels as."},
	{"sentinel_password", anyText, "That user's password."},
	{"db", anyAmount, "The number of the database."},
	{"tls", mapping(redisTLSSettings).or(anyText), "true, or the files for a private authority or a client certificate."},
}

var redisTLSSettings = properties{
	{"ca", anyText, "A PEM file of the authorities to trust."},
	{"cert", anyText, "The PEM file of the gateway's client certificate."},
	{"key", anyText, "The PEM file of its private key."},
}
