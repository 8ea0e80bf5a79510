//go:build unix

package soak

import (
	"fmt"
	"strings"

	"github.com/noren/noren/internal/redistest"
)

// A deployment is the gateways that count together.
type deployment struct {
	name     string
	place    where
	gateways []*gateway
	timeline timeline
	failover *replicatedRedis // nil without a replica
}

// where is a set of deployments.
type where uint8

const (
	onRedis where = 1 << iota
	onFile
	onSentinel
	onCluster
	behindNginx // forward auth, on the same server as onRedis

	onBoth       = onRedis | onFile
	onReplicated = onSentinel | onCluster
	onGateways   = onBoth | onReplicated
	everywhere   = onGateways | behindNginx
)

const redisUser = "noren"

// inexactQuota is a further limit, which only a config with Redis can have.
const inexactQuota = `  - {name: inexact, key: "header:X-Key", quota: 10/lifetime, on_store_error: local, match: {path: /inexact}}
`

// smallMemory lets a flood fill the store in seconds. A long run needs room for
// more keys that stay refused for good.
func smallMemory() string {
	if *duration > 0 {
		return "max_memory: 1MB"
	}
	return "max_memory: 512KB"
}

// deployAll starts every Redis and every gateway.
func (r *rig) deployAll() {
	// A reply follows its write to the file, so killing Redis loses nothing. The
	// file is plain text, to be searched.
	r.redis = redistest.Start(r.t, "appendonly yes", "appendfsync no", "aof-use-rdb-preamble no",
		"user "+redisUser+" on >"+redisPassword+" ~* +@all")
	redisURL := fmt.Sprintf("redis: 'redis://%s:%s@%s'", redisUser, redisPassword, r.redis.Addr)
	limits := string(readFile(r.t, "testdata/limits.yaml"))
	usual := string(readFile(r.t, "testdata/gateway.yaml")) + limits

	r.deploy("Redis", onRedis, 3, usual+inexactQuota+store(smallMemory(), redisURL))
	r.solo = r.deploy("SQLite", onFile, 1, usual+store(smallMemory()))

	sentinel := startSentinel(r.t)
	r.deploy("Sentinel", onSentinel, 2, usual+store(sentinel.setting)).failover = sentinel
	cluster := startCluster(r.t)
	r.deploy("Cluster", onCluster, 2, usual+store(cluster.setting)).failover = cluster

	forwardAuth := string(readFile(r.t, "testdata/forward-auth.yaml")) + limits
	r.deploy("nginx", behindNginx, 1, forwardAuth+store(redisURL, "prefix: 'nginx:'"))
}

func store(settings ...string) string { return "store: {" + strings.Join(settings, ", ") + "}\n" }

// deploy starts some gateways, of which the second serves TLS.
func (r *rig) deploy(name string, place where, gateways int, config string) *deployment {
	d := &deployment{name: name, place: place}
	for i := range gateways {
		g := &gateway{rig: r, name: fmt.Sprint(name, "-", i+1), dir: r.t.TempDir(), config: config, deployment: d}
		if i == 1 {
			g.tls = r.certificate.clientConfig()
			g.config += "tls: {cert: '${CERTIFICATE}', key: '${CERTIFICATE}'}\n"
		}
		g.writeConfig(g.config)
		g.start()
		d.gateways = append(d.gateways, g)
	}
	r.all = append(r.all, d)
	return d
}
