//go:build unix

package soak

import (
	"fmt"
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
	redis       *redistest.Server
	upstream    *upstream
	fleet, solo *deployment

	journal  journal
	accounts accounts
	audit    audit
	events   events
	search   search
	serial   atomic.Uint32 // makes keys and addresses fresh
}

// A deployment is the gateways that count together.
type deployment struct {
	name     string
	store    where
	gateways []*gateway
	timeline timeline
}

// where is a set of deployments.
type where uint8

const (
	onRedis where = 1 << iota
	onFile
	onBoth = onRedis | onFile
)

const (
	redisUser = "noren"

	// patience bounds the wait for what must happen. It is no measure of speed.
	patience = time.Minute
)

// inexactQuota is a further limit, which only a config with Redis can have.
const inexactQuota = `  - {name: inexact, key: "header:X-Key", quota: 10/lifetime, on_store_error: local, match: {path: /inexact}}
`

// maxMemory is small, so that a flood fills it in seconds. A long run needs room
// for more keys that stay refused for good.
func maxMemory() string {
	if *duration > 0 {
		return "1MB"
	}
	return "512KB"
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, fleet: &deployment{name: "Redis", store: onRedis}, solo: &deployment{name: "SQLite", store: onFile}}
	program := *binary
	if program == "" {
		program = norentest.StaticBinary(t)
	}
	r.upstream = startUpstream(t, &r.journal)
	// A reply follows its write to the file, so killing Redis loses nothing. The
	// file is plain text, to be searched.
	r.redis = redistest.Start(t, "appendonly yes", "appendfsync no", "aof-use-rdb-preamble no",
		"user "+redisUser+" on >"+redisPassword+" ~* +@all")

	environment := []string{
		"UPSTREAM=http://" + r.upstream.address, "LOOKUP=" + r.upstream.lookup.URL,
		"ADMIN_TOKEN=" + adminToken, "CLIENT_KEY=" + listedKey, "JWT_SECRET=" + jwtSecret, "PROVIDER_KEY=" + providerKey,
	}
	add := func(d *deployment, name, store string) {
		g := &gateway{t: t, name: name, dir: t.TempDir(), program: program, environment: environment, deployment: d}
		g.config = string(readFile(t, "testdata/noren.yaml"))
		if d.store == onRedis {
			g.config += inexactQuota
		}
		g.config += "store: {max_memory: " + maxMemory() + store + "}\n"
		g.writeConfig(g.config)
		g.start()
		d.gateways = append(d.gateways, g)
	}
	for i := range 3 {
		add(r.fleet, fmt.Sprint("redis-", i+1), fmt.Sprintf(", redis: 'redis://%s:%s@%s'", redisUser, redisPassword, r.redis.Addr))
	}
	add(r.solo, "sqlite", "")
	r.awaitRecovery()
	for _, g := range r.gateways() {
		g.idle = r.mustMeasure(g)
	}
	return r
}

func (r *rig) gateways() []*gateway { return slices.Concat(r.fleet.gateways, r.solo.gateways) }

func (r *rig) deployments(w where) []*deployment {
	return slices.DeleteFunc([]*deployment{r.fleet, r.solo}, func(d *deployment) bool { return d.store&w == 0 })
}

// awaitRecovery waits until no gateway says that Redis is unavailable.
func (r *rig) awaitRecovery() {
	r.t.Helper()
	redistest.Eventually(r.t, "the gateways to find Redis", func() bool {
		return !slices.ContainsFunc(r.fleet.gateways, func(g *gateway) bool { return g.running().inOutage() })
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
