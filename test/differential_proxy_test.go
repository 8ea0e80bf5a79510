package test

import (
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/noren/noren/internal/network/http1"

	"github.com/google/go-cmp/cmp"
)

// FuzzBesideReverseProxy sends one request through the gateway and through a plain
// [httputil.ReverseProxy], and compares what the upstream and the caller receive. Both lanes
// share the forwarder, so FuzzBothLanes cannot see a fault of that.
func FuzzBesideReverseProxy(f *testing.F) {
	for _, request := range oddRequests {
		f.Add([]byte{}, request, "")
	}
	for _, response := range upstreamResponses {
		f.Add([]byte{}, plainPost, response)
		f.Add([]byte{0, 0, 0, 2, 15, 9}, plainGet, response)
		f.Add([]byte{}, "HEAD / HTTP/1.1\r\nHost: a\r\n\r\n", response)
	}
	for _, choices := range randomRecipes(200) {
		f.Add([]byte(choices), "", "")
	}

	upstream := &actor{}
	address := serveBare(f, upstream.serve)
	ours := newTwin(f, "upstream: $UPSTREAM\nlimits: [{name: elsewhere, rate: 1/h, match: {host: else.where}}]", true, upstream, address)
	theirs := startReverseProxy(f, address)
	pieces := newCutter(f)
	f.Fuzz(func(t *testing.T, choices []byte, request, response string) {
		s := (*recipe)(&choices).scenario(request, response)
		pieces.cuts = s.cuts
		turns, _ := turnsOf(s.requests)
		for i, turn := range turns {
			if isTreatedOtherwise(turn.Request) {
				continue
			}
			one := scenario{requests: turn.text, responses: []string{s.responses[i%len(s.responses)]}}
			got := ours.play(t, one, pieces)
			if len(got.Upstream) == 0 {
				continue // the gateway refuses more than a plain proxy does
			}
			upstream.prepare(one, pieces, false)
			want := transcript{Answers: call(t, theirs, one, pieces), Upstream: upstream.takeReceived()}
			got, want = got.asForwarded(), want.asForwarded()
			if len(want.Upstream) == 1 && strings.HasPrefix(turn.RequestURI, "/") {
				want.Upstream[0].Head[0] = turn.Method + " " + turn.RequestURI + " HTTP/1.1" // net/http respells a path
			}
			if !reflect.DeepEqual(want, got) {
				t.Errorf("request: %.2000q\nresponse: %.500q\n(-ReverseProxy +noren):\n%s", one.requests, one.responses, cmp.Diff(want, got, cmp.AllowUnexported(transcript{})))
			}
		}
	})
}

// isTreatedOtherwise is true of an upgrade that the gateway does not pass on, and of a host
// that net/http respells.
func isTreatedOtherwise(r *http.Request) bool {
	upgrade := r.Header.Get("Upgrade")
	return (upgrade != "" && upgrade != "websocket") || strings.Contains(r.Host, "%")
}

// unsniffed keeps net/http from making up a Content-Type.
type unsniffed struct{ http.ResponseWriter }

func (w unsniffed) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w unsniffed) WriteHeader(status int) {
	w.Header()["Content-Type"] = w.Header().Values("Content-Type")
	w.ResponseWriter.WriteHeader(status)
}

func startReverseProxy(tb testing.TB, upstream string) (address string) {
	quiet := log.New(io.Discard, "", 0)
	transport := &http.Transport{DisableCompression: true}
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = upstream
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			r.Out.Trailer = r.In.Trailer
		},
		Transport: transport,
		ErrorLog:  quiet,
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { proxy.ServeHTTP(unsniffed{w}, r) }))
	server.Config.ErrorLog = quiet
	server.Start()
	tb.Cleanup(func() {
		server.Close()
		transport.CloseIdleConnections()
	})
	return server.Listener.Addr().String()
}

// freeFields matches the fields that the gateway sets or removes on purpose, those that frame
// a body, and User-Agent, of which net/http sends only the first.
var freeFields = regexp.MustCompile(`(?i)^(x.forwarded|forwarded:|x.noren|x.real.ip|x.(upstream.)?request.id|transfer-encoding:|content-length:|trailer:|user-agent:)`)

// asForwarded keeps what a proxy must not change.
func (t transcript) asForwarded() transcript {
	kept := transcript{Upstream: t.Upstream}
	for i := range kept.Upstream {
		kept.Upstream[i].dropFreeFields()
	}
	for _, answer := range t.Answers {
		kept.Answers = append(kept.Answers, asRelayed(answer))
	}
	kept.normalise()
	return kept
}

func asRelayed(answer []message) []message {
	// Each proxy has its own 502, and may find a fault before or after it has begun to answer.
	if last := final(answer); last.Broken || (len(last.Head) > 0 && strings.Contains(last.Head[0], " 502 ")) {
		return []message{{Broken: true}}
	}
	for i := range answer {
		answer[i].dropFreeFields()
		if i < len(answer)-1 {
			answer[i].Head = answer[i].Head[:1] // ReverseProxy leaves hop-by-hop fields in a 1xx
		}
	}
	return answer
}

func (m *message) dropFreeFields() {
	m.Head = slices.DeleteFunc(m.Head, freeFields.MatchString)
	m.Trailer = http1.CleanTrailer(m.Trailer)
	maps.DeleteFunc(m.Trailer, func(_ string, values []string) bool { return values == nil })
	if len(m.Trailer) == 0 {
		m.Trailer = nil
	}
}
