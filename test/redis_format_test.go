//go:build unix

package test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/noren/noren/internal/redistest"
)

func TestRedisKeysOfFormat1OpenWhole(t *testing.T) {
	r, server := newRig(t), redistest.Start(t)
	dump, err := os.ReadFile("testdata/redis-format-1/dump.rdb")
	r.must(err)
	config, err := os.ReadFile("testdata/redis-format-1/noren.yaml")
	r.must(err)
	server.Kill()
	r.must(os.WriteFile(filepath.Join(server.Dir, "dump.rdb"), dump, 0o600))
	server.Restart()
	r.travelTo("2026-12-31T09:17:15Z")
	r.start(string(config) + adminOnLoopback + "usage_path: /usage\nstore: {redis: 'redis://" + server.Addr + "'}")

	r.eventually("the old counts to join the report", func() bool { return len(r.report("quota", "")) > 0 })
	r.expectReport("quota", "", "a 12-01 limit=5 used=3")
	equal(r, "the bytes", r.used("bandwidth", asA), 900)
	equal(r, "the slots", r.used("slots", asA), 2)
	equal(r, "the wait behind open reservations", r.expect("429", "/budget", asA).retryAfter(), time.Second)
	equal(r, "the ban", r.expect("429", "/ban", asA).retryAfter().Round(time.Minute), time.Hour)
	for _, path := range []string{"/sliding", "/fixed", "/bucket", "/leaky", "/quota", "/shared", "/lifetime"} {
		r.expect("200 200 429", path, asA)
	}
	r.expect("200 200 200 429", "/quota", asB)
	r.expect("200 200 200 429", "/shared", asB)
	equal(r, "the old count with the new", r.report("quota", "")[0].Used, 5)

	r.wait(10 * time.Minute)
	equal(r, "the slots after their leases", r.used("slots", asA), 0)
	equal(r, "the estimates that stand", r.used("budget", asA), 800)

	// A gateway of format 1 would take a value of any other length for an unused counter.
	for _, key := range server.Client.Keys(t.Context(), "noren:1:{*").Val() {
		const counterBytes, headerBytes, markBytes = 33, 65, 16
		size := server.Client.StrLen(t.Context(), key).Val()
		if size != 0 && size != counterBytes && (size < headerBytes || (size-headerBytes)%markBytes != 0) {
			t.Errorf("%s has %d bytes", key, size)
		}
	}
}
