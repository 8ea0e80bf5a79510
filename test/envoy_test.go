package test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/noren/noren/internal/redistest"
	"github.com/noren/noren/redisstore"
)

// Envoy is not among the programs that the tests install. These send the request that
// its documentation describes for the HTTP ext_authz filter.

// expectForEnvoy asks about "METHOD /path" from a caller at 192.0.2.1.
func (r *rig) expectForEnvoy(want, line string, headers ...string) reply {
	r.Helper()
	method, target, _ := strings.Cut(line, " ")
	headers = append(headers, from("192.0.2.1"))
	return r.expectAt(r.server.ForwardAuthURL(), want, method+" /envoy"+target, headers...)
}

func TestEnvoyIsAnsweredAboutTheRequestBehindThePrefix(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + `limits:
  - {name: login, key: [ip, "query:team"], quota: 1/day, match: {method: POST, path: /login, host: api.example.com}}`)
	const host = "Host: api.example.com"
	r.expectForEnvoy("200 200", "GET /login?team=a", host)
	r.expectForEnvoy("200 200", "POST /login?team=a", "Host: other.example.com")
	r.expectForEnvoy("200", "POST /login?team=b", host)
	refusal := r.expectForEnvoy("200 429", "POST /login?team=a", host, "X-Request-Id: envoy-1", inSomeTrace)
	r.expectHeaders(refusal.Header, "Retry-After: 86400", "Content-Type: application/problem+json", "X-Request-Id: envoy-1")
	last := r.logged(7)[6]
	equal(r, "the log", []string{last.IP.String(), last.Method, last.Host, last.Path, last.RequestID, last.TraceID},
		[]string{"192.0.2.1", "POST", "api.example.com", "/login", "envoy-1", someTrace})

	for _, disguise := range []string{"/x/../%6cogin", "//login", "/../login"} {
		r.expectForEnvoy("429", "POST "+disguise+"?team=a", host)
	}
	for _, forged := range []string{
		"X-Forwarded-Method: GET", "X-Forwarded-Uri: /other", "X-Forwarded-Host: other.example.com",
		from("192.0.2.66"), "Content-Type: application/grpc",
	} {
		r.expectForEnvoy("429", "POST /login?team=a", host, forged)
	}
}

func TestEnvoyIsToldToRemoveTheNamesThatACallerLacks(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + "clients: {a: {keys: [key-a], plan: pro}}\n" + roomy)
	r.expectHeaders(r.expectForEnvoy("200", "GET /", asA).Header,
		"X-Noren-Client: a", "X-Noren-Plan: pro", "X-Envoy-Auth-Headers-To-Remove: x-noren-user")
	r.expectHeaders(r.expectForEnvoy("200", "HEAD /").Header, "X-Envoy-Auth-Headers-To-Remove: x-noren-client,x-noren-user")
	r.expectHeaders(r.expectDecisions("200", "GET /", "192.0.2.1").Header, "X-Envoy-Auth-Headers-To-Remove:")
}

func TestAnEnvoyThatIsSetUpWronglyIsToldHow(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + roomy)
	endpoint := r.server.ForwardAuthURL()
	r.expectText(r.do(r.requestAt(endpoint, "/envoy/")), http.StatusBadRequest, "add x-forwarded-for")
	r.says(1, "use_remote_address")
	r.expectText(r.do(r.requestAt(endpoint, "/envoy", from("192.0.2.1"))), http.StatusBadRequest, "the caller's path must follow /envoy")
	r.expectText(r.do(r.requestAt(endpoint, "/envoys/", from("192.0.2.1"))), http.StatusNotFound, "Envoy under /envoy")
}

func TestRepeatsThatEnvoyHasJoinedEarnNoFreshCounter(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + twoClients + `api_key: [bearer, "header:X-API-Key"]
limits:
  - {name: team, key: "header:X-Team", rate: 1/h, match: {path: /team}}
  - {name: session, key: "cookie:id", rate: 1/h, match: {path: /session}}`)
	for _, joined := range []string{"X-Team: red,other", "X-Team: red,", "X-API-Key: key-a,other", "Authorization: Bearer key-a,Bearer other"} {
		r.expectForEnvoy("400", "GET /team", joined)
	}
	r.expectForEnvoy("200 429", "GET /team", "X-Team: red, white and blue", "Accept: a/b,c/d", "Authorization: Digest a=1,b=2")

	r.expectForEnvoy("200", "GET /session", "Cookie: id=a,id=1")
	r.expectForEnvoy("429", "GET /session", "Cookie: id=a,id=2")
	r.expectForEnvoy("200 429", "GET /session", "Cookie: seen=1,2; id=a")
}

func TestNoRefusalThatEnvoyGetsIsAServerError(t *testing.T) {
	r := newRig(t)
	lookup := r.newService() // it fails, since it is given no answer
	r.startDeciding(decisionsOnly + "client_lookup: {url: " + lookup.url + "}\nlimits: [{name: capacity, key: global, rate: 1/m, status: 503, match: {path: /search}}]")

	full := r.expectForEnvoy("200 429", "GET /search")
	r.expectText(full, http.StatusTooManyRequests, `"status":429`)
	r.expectHeaders(full.Header, "Retry-After: 60")
	equal(r, "the logged status", r.logged(2)[1].Status, http.StatusTooManyRequests)
	r.expectDecisions("503", "GET /search", "192.0.2.1")

	unchecked := r.expectForEnvoy("429", "GET /", asA)
	r.expectText(unchecked, http.StatusTooManyRequests, "Your credentials cannot be checked")
	r.expectHeaders(unchecked.Header, "Retry-After: 1")
}

func TestEnvoyDoesNotWaitOutARedisOutage(t *testing.T) {
	r := newRig(t)
	redis := redistest.Start(t)
	r.startDeciding(decisionsOnly + "shutdown_timeout: 10ms\nstore: {redis: 'redis://" + redis.Addr + "'}\nlimits: [{name: daily, quota: 9/day}]")
	r.expectForEnvoy("200", "GET /")

	redis.Freeze()
	defer redis.Thaw()
	frozenAt := time.Now()
	refusal := r.expectForEnvoy("429 429", "GET /")
	equal(r, "the answers came well before store.wait was up", time.Since(frozenAt) < redisstore.DefaultWait-time.Second, true)
	r.expectText(refusal, http.StatusTooManyRequests, "could not be counted")
	r.expectHeaders(refusal.Header, "Retry-After: 1")
}

// textsAt returns the scalars beneath the first setting of this name, at any depth.
func textsAt(node *yaml.Node, name string) []string {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Value == name {
			return textsIn(node.Content[i+1])
		}
		if texts := textsAt(child, name); texts != nil {
			return texts
		}
	}
	return nil
}

func textsIn(node *yaml.Node) (texts []string) {
	if node.Kind == yaml.ScalarNode {
		return []string{node.Value}
	}
	for i, child := range node.Content {
		if isKey := node.Kind == yaml.MappingNode && i%2 == 0; !isKey {
			texts = append(texts, textsIn(child)...)
		}
	}
	return texts
}

func TestTheEnvoyExamplesSendWhatNorenNeedsAndPassOnItsNames(t *testing.T) {
	for example, settings := range map[string]struct{ prefix, toNoren, toAPI, failOpen string }{
		"envoy.yaml":         {"path_prefix", "allowed_headers", "allowed_upstream_headers", "failure_mode_allow"},
		"istio.yaml":         {"pathPrefix", "includeRequestHeadersInCheck", "headersToUpstreamOnAllow", "failOpen"},
		"envoy-gateway.yaml": {"path", "headersToExtAuth", "headersToBackend", "failOpen"},
	} {
		t.Run(example, func(t *testing.T) {
			r := newRig(t)
			r.startDeciding("clients: {a: {keys: [key-a], plan: pro}}\n" + strings.ReplaceAll(r.example("forward-auth.yaml"), ":8082", ":0"))
			var config yaml.Node
			r.must(yaml.NewDecoder(strings.NewReader(r.example("envoy/" + example))).Decode(&config))
			equal(r, settings.failOpen, textsAt(&config, settings.failOpen), []string{"false"})

			fromCaller := []string{from("192.0.2.1"), asA, "X-HTTP-Method-Override: POST", "X-Request-Id: mine", inSomeTrace}
			sent := slices.DeleteFunc(fromCaller, func(line string) bool {
				name, _, _ := strings.Cut(line, ":")
				return !slices.Contains(textsAt(&config, settings.toNoren), strings.ToLower(name))
			})
			line := "PUT " + textsAt(&config, settings.prefix)[0] + "/login"
			passed := r.expectAt(r.server.ForwardAuthURL(), times(5, "200"), line, sent...)
			r.expectAt(r.server.ForwardAuthURL(), "429", line, sent...)
			equal(r, "the trace", r.logged(6)[5].TraceID, someTrace)

			toAPI := http.Header{}
			for _, name := range textsAt(&config, settings.toAPI) {
				toAPI[http.CanonicalHeaderKey(name)] = passed.Header.Values(name)
			}
			equal(r, "what the API gets", toAPI,
				http.Header{"X-Noren-Client": {"a"}, "X-Noren-User": {""}, "X-Noren-Plan": {"pro"}, "X-Request-Id": {"mine"}})
		})
	}
}
