//go:build unix

package soak

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
)

// marker is in every secret but the JWTs, down to each one-off key.
const marker = "zq7planted"

func planted(name string) string { return marker + "-" + name }

var (
	listedKey     = planted("listed")
	lookedUpKey   = planted("looked-up")
	providerKey   = planted("provider")
	adminToken    = planted("admin-token")
	redisPassword = planted("redis")
	jwtSecret     = planted("that-is-long-enough-to-sign-with")

	validToken   = signed(`{"sub":"ann","exp":32503680000}`, jwtSecret)
	expiredToken = signed(`{"sub":"bob","exp":1}`, jwtSecret)
	forgedToken  = signed(`{"sub":"eve","exp":32503680000}`, "a guess")
)

// unknownKey is one of few, because a gateway remembers more of them than a run
// could send, and its memory would not level off.
func unknownKey(s *story) string { return planted(fmt.Sprint("unknown-", s.random.IntN(200))) }

func signed(claims, secret string) string {
	encode := base64.RawURLEncoding.EncodeToString
	text := encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(claims))
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(text))
	return text + "." + encode(mac.Sum(nil))
}

// traces are what gives a secret away: the marker, also in hex, or any part of a JWT.
var traces = append([]string{marker, hex.EncodeToString([]byte(marker))},
	strings.Split(validToken+"."+expiredToken+"."+forgedToken, ".")...)

// A place is where secrets are looked for. Its landmark is something that a
// search of the real thing cannot miss.
type place struct{ name, landmark string }

var (
	accessLogs   = place{"access logs", `"key":"sha256:`}
	stderrLogs   = place{"stderr", "gave no usable answer"}
	ownAnswers   = place{"the gateways' own answers", "needs a known API key"}
	metricsPages = place{"metrics", `limit="flood-cookie"`}
	adminAPI     = place{"the admin API", "sha256:"}
	dashboard    = place{"the dashboard", "<html"}
	stateFile    = place{"the state file", "SQLite format 3"}
	stateLog     = place{"the state file's -wal", "\x37\x7f\x06"}
	redisKeys    = place{"Redis's keys and values", ":flood-cookie"}
	redisFiles   = place{"Redis's append-only files", ":flood-cookie"}

	places = []place{accessLogs, stderrLogs, ownAnswers, metricsPages, adminAPI, dashboard, stateFile, stateLog, redisKeys, redisFiles}
)

type search struct {
	mu      sync.Mutex
	results map[place]searched
}

type searched struct {
	bytes       int
	sawLandmark bool
	leak        string // the first, with its surroundings
}

func (s *search) look(p place, content []byte) {
	var leak string
	for _, trace := range traces {
		if at := bytes.Index(content, []byte(trace)); at >= 0 {
			leak = string(content[max(0, at-200):min(len(content), at+100)])
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.results == nil {
		s.results = map[place]searched{}
	}
	result := s.results[p]
	result.bytes += len(content)
	result.sawLandmark = result.sawLandmark || bytes.Contains(content, []byte(p.landmark))
	if result.leak == "" {
		result.leak = leak
	}
	s.results[p] = result
}

func (s *search) report(t *testing.T) {
	t.Helper()
	for _, p := range places {
		result := s.results[p]
		t.Logf("%7d kB searched for secrets: %s", result.bytes/1000, p.name)
		if result.leak != "" {
			t.Errorf("BROKEN: promise 7: a secret is in %s: %q", p.name, result.leak)
		}
		if !result.sawLandmark {
			t.Errorf("NEVER TESTED: promise 7: %q was not seen in %s", p.landmark, p.name)
		}
	}
}

// searchFiles looks into those that match. One that has gone meanwhile was
// replaced by another.
func (r *rig) searchFiles(p place, pattern string) {
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			r.t.Fatal(err)
		}
		r.search.look(p, content)
	}
}

func (r *rig) searchLogs() {
	for _, g := range r.gateways() {
		r.searchFiles(accessLogs, filepath.Join(g.dir, "access.log*"))
		for _, p := range g.processes {
			r.search.look(stderrLogs, []byte(p.Output()))
			for _, alarm := range []string{"panic", "DATA RACE"} {
				if at := strings.Index(p.Output(), alarm); at >= 0 {
					r.t.Errorf("%s said: %.3000s", g.name, p.Output()[max(0, at-200):])
				}
			}
		}
	}
}

// searchPages reads those that sampling does not.
func (r *rig) searchPages() {
	for _, g := range r.gateways() {
		for _, path := range []string{"/", "/dashboard.js", "/healthz", "/readyz", "/api/status"} {
			if _, err := r.fetch(g.running(), path, ""); err != nil {
				r.t.Error(err)
			}
		}
	}
}

func (r *rig) searchStores() {
	ctx, client, dir := r.t.Context(), r.redis.Client, r.solo.gateways[0].dir
	r.searchFiles(stateFile, filepath.Join(dir, "noren.db"))
	r.searchFiles(stateLog, filepath.Join(dir, "noren.db-*"))
	r.searchFiles(redisFiles, filepath.Join(client.ConfigGet(ctx, "dir").Val()["dir"], "appendonlydir", "*"))

	for cursor, first := uint64(0), true; first || cursor != 0; first = false {
		var keys []string
		var err error
		if keys, cursor, err = client.Scan(ctx, cursor, "", 1000).Result(); err == nil && len(keys) > 0 {
			err = r.searchRedisKeys(client, keys)
		}
		if err != nil {
			r.t.Fatal(err)
		}
	}
}

// searchRedisKeys reads their values as strings, which all are but the set of nodes.
func (r *rig) searchRedisKeys(client *redis.Client, keys []string) error {
	values, err := client.MGet(r.t.Context(), keys...).Result()
	for i, value := range values {
		if value == nil {
			values[i] = client.ZRange(r.t.Context(), keys[i], 0, -1).Val()
		}
	}
	r.search.look(redisKeys, fmt.Append(nil, keys, values))
	return err
}
