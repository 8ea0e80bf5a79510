package pace

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/header"
)

// An echo answers with the headers of the request.
type echo struct{}

func (echo) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: r.Header, Body: http.NoBody}, nil
}

func send(t *testing.T, transport *Transport, method, path string, headers http.Header) {
	t.Helper()
	r, _ := http.NewRequestWithContext(t.Context(), method, "https://api.test"+path, nil)
	r.Header = headers
	response, err := transport.RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	_ = response.Body.Close()
}

// word spells n without digits, which would make it an ID.
func word(n int) string {
	return strings.Map(func(digit rune) rune { return digit - '0' + 'a' }, fmt.Sprint(n))
}

func TestCredentialsAndModelsAreRememberedWithinABound(t *testing.T) {
	transport := &Transport{Base: echo{}}
	for i := range maxPacers {
		send(t, transport, "GET", "/", http.Header{"Authorization": {word(i)}})
		send(t, transport, "POST", "/models/"+word(i)+":predict", http.Header{})
	}
	if cache := &transport.pacers; cache.lru.Len() != maxPacers || len(cache.sizes) != maxPacers {
		t.Errorf("%d pacers, and the sizes of %d", cache.lru.Len(), len(cache.sizes))
	}
}

func TestOnePacerRemembersWithinBounds(t *testing.T) {
	transport := &Transport{Base: echo{}}
	long := strings.Repeat("x", 1000)
	for i := range maxRoutes {
		send(t, transport, long, "/v1"+long+"/"+word(i), http.Header{"Ratelimit": {word(i) + long + ";a=9999"}})
	}
	_, a, _ := transport.pacers.lru.GetOldest()
	if len(a.budgets.byID) != maxBudgets || len(a.budgets.byRoute) > maxRoutes {
		t.Errorf("%d budgets and %d routes", len(a.budgets.byID), len(a.budgets.byRoute))
	}
	for route := range a.budgets.byRoute {
		if len(route) > 300 {
			t.Fatalf("a route of %d bytes", len(route))
		}
	}
	for l, b := range a.budgets.byID {
		if len(l.name) > 128 || len(b.latest.Name) > 128 {
			t.Fatalf("names of %d and %d bytes", len(l.name), len(b.latest.Name))
		}
	}
}

func TestPausedEndpointsAreRememberedWithinABound(t *testing.T) {
	var p pause
	for i := range 2 * maxRoutes {
		p.extend(word(i), &feedback{Advice: header.Advice{HasRetryAfter: true}}, time.Now())
	}
	if len(p.byEndpoint) != maxRoutes {
		t.Errorf("%d endpoints", len(p.byEndpoint))
	}
}

func TestAUsageLogIsBounded(t *testing.T) {
	now := time.Now()
	var usage usageLog
	for i := range 1000 {
		usage.add(1, now.Add(time.Duration(i)*time.Second))
	}
	if len(usage.entries) != maxUsageEntries || usage.total != 1000 {
		t.Errorf("%d units in %d entries", usage.total, len(usage.entries))
	}
}

func TestAllPacersTogetherRememberWithinABound(t *testing.T) {
	transport := &Transport{Base: echo{}}
	const policies = "a;a=9, b;a=9, c;a=9, d;a=9, e;a=9, f;a=9, g;a=9, h;a=9, i;a=9, j;a=9, k;a=9, l;a=9, m;a=9, n;a=9"
	for i := range maxTotalSize/16 + 100 {
		send(t, transport, "GET", "/items", http.Header{"Authorization": {word(i)}, "Ratelimit": {policies}})
	}
	entries := 0
	for _, a := range transport.pacers.lru.Values() {
		entries += a.size()
	}
	if entries != maxTotalSize {
		t.Errorf("%d entries", entries)
	}
}
