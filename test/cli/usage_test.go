package cli

import (
	"net/http"
	"strings"
	"testing"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

func TestUsageAndResetAskTheRunningGateway(t *testing.T) {
	t.Parallel()
	path := norentest.WriteConfig(t, "upstream: "+norentest.Upstream(t, func(*http.Request) {})+`
admin: {listen: "127.0.0.1:`+redistest.FreePort()+`", token: a-long-admin-token}
limits: [{name: per-ip, rate: 2/1h}]`)
	says := func(want string, args ...string) {
		t.Helper()
		if got, _ := norentest.Run(t, append(args, "-c", path)...); !strings.Contains(got, want) {
			t.Errorf("%v: got %q, want %q", args, got, want)
		}
	}
	says("no gateway answers", "usage", "per-ip", "127.0.0.1")
	p := norentest.Launch(t, "serve", "-c", path)
	p.Expect("200 200 429", "/")
	says("127.0.0.1 has used 2 of 2 under per-ip", "usage", "per-ip", "127.0.0.1")
	says("per-ip", "usage", "perip", "127.0.0.1")
	says("Reset. 127.0.0.1 has used 0 of 2", "reset", "per-ip", "127.0.0.1")
	p.Expect("200 200 429", "/")
}
