package accesslog_test

import (
	"math"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
)

func TestOverridesAndRedactionAllocateNothing(t *testing.T) {
	const key = "a-key-that-is-longer-than-any-buffer-on-the-stack"
	c, err := config.Parse("test", []byte(`upstream: http://127.0.0.1
clients: {a: {keys: [`+key+`]}}
limits: [{name: api, key: [ip, method], rate: 0/s}]`))
	if err != nil {
		t.Fatal(err)
	}
	rules, err := c.Rules(config.Sources{})
	if err != nil {
		t.Fatal(err)
	}
	e := engine.New(rules, noren.NewMemoryStore(noren.MemoryOptions{}), engine.Options{})
	r := request.Request{
		Method: http.MethodPost, Target: "/v2/" + key + "/items.json?a%5B%5D=1&_method=PUT",
		Header: http.Header{}, Peer: netip.MustParseAddr("192.0.2.1"),
	}

	var ev engine.Evaluation
	var line []byte
	ctx := t.Context()
	decideAndLog := func() {
		e.Decide(ctx, &r, &ev)
		line = accesslog.AppendLine(line[:0], &ev, accesslog.Ending{})
	}
	allocations := math.Inf(1)
	for range 50 { // under the race detector, a sync.Pool drops items at random
		allocations = min(allocations, testing.AllocsPerRun(1, decideAndLog))
	}
	if allocations > 0 || strings.Contains(string(line), key) {
		t.Errorf("%v allocations for %s", allocations, line)
	}
}
