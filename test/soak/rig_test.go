//go:build unix

package soak

import (
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

// A rig is all that a soak runs, and all that it notes.
type rig struct {
	t           *testing.T
	program     string
	environment []string
	certificate certificate
	nginx       nginx
	redis       *redistest.Server
	upstream    *upstream
	all         []*deployment
	solo        *deployment // the one on a state file

	journal  journal
	accounts accounts
	bills    bills
	audit    audit
	events   events
	search   search
	serial   atomic.Uint32 // makes keys and addresses fresh
}

// patience bounds the wait for what must happen. It is no measure of speed.
const patience = time.Minute

func newRig(t *testing.T) *rig {
	r := &rig{t: t, program: *binary, certificate: newCertificate(t)}
	if r.program == "" {
		r.program = norentest.StaticBinary(t)
	}
	r.upstream = startUpstream(t, &r.journal, r.certificate)
	forwardAuth := freeAddress()
	r.nginx = startNginx(t, forwardAuth, r.upstream.replicas[0].address)
	r.environment = []string{
		"REPLICA_1=" + r.upstream.replicas[0].address, "REPLICA_2=" + r.upstream.replicas[1].address,
		"PROVIDER=" + r.upstream.provider.address, "SCARCE=" + r.upstream.scarce.address,
		"LOOKUP=" + r.upstream.lookup.URL, "FORWARD_AUTH=" + forwardAuth, "CERTIFICATE=" + r.certificate.path,
		"ADMIN_TOKEN=" + adminToken, "CLIENT_KEY=" + listedKey, "JWT_SECRET=" + jwtSecret, "PROVIDER_KEY=" + providerKey,
	}
	r.deployAll()
	r.awaitRecovery()
	for _, g := range r.gateways() {
		g.idle = r.mustMeasure(g)
	}
	return r
}

func (r *rig) gateways() (all []*gateway) {
	for _, d := range r.all {
		all = append(all, d.gateways...)
	}
	return all
}

func (r *rig) deployments(w where) []*deployment {
	return slices.DeleteFunc(slices.Clone(r.all), func(d *deployment) bool { return d.place&w == 0 })
}

// awaitRecovery waits until no gateway says that Redis is unavailable.
func (r *rig) awaitRecovery() {
	r.t.Helper()
	redistest.Eventually(r.t, "the gateways to find Redis", func() bool {
		return !slices.ContainsFunc(r.gateways(), func(g *gateway) bool { return g.running().inOutage() })
	})
}

// awaitTraffic waits until some hundred more requests have been sent.
func (r *rig) awaitTraffic() {
	r.t.Helper()
	goal := r.journal.size() + 400
	redistest.Eventually(r.t, "traffic", func() bool { return r.journal.size() >= goal })
}

// within is [redistest.Eventually] for a caller that has more to say on failure.
func within(limit time.Duration, happened func() bool) bool {
	for deadline := time.Now().Add(limit); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func freeAddress() string { return "127.0.0.1:" + redistest.FreePort() }
