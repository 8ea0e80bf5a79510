package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/noren/noren"
)

// Redis says how to reach one server, a Sentinel set or a cluster.
type Redis struct {
	Addresses []string // of the server, the sentinels, or some nodes of the cluster
	Master    string   // the name that the sentinels know
	Cluster   bool

	Username, Password                 string
	SentinelUsername, SentinelPassword string
	DB                                 int

	TLS           bool
	CA, Cert, Key string // PEM; each may be empty
}

// TLSConfig returns nil for a plain connection.
func (r *Redis) TLSConfig() (*tls.Config, error) {
	if !r.TLS {
		return nil, nil
	}
	config := &tls.Config{}
	if r.CA != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(r.CA)) {
			return nil, errors.New("ca holds no PEM certificate")
		}
	}
	if r.Cert+r.Key != "" {
		certificate, err := tls.X509KeyPair([]byte(r.Cert), []byte(r.Key))
		if err != nil {
			return nil, errors.New("cert and key must be the PEM files of one pair")
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

func (r *reader) readStore(v value) {
	s := v.settings("max_memory", "path", "redis", "prefix", "timeout", "wait", "nodes")
	if set(&r.Store.MaxMemory, s["max_memory"], parseSize) && r.Store.MaxMemory < noren.MinMaxBytes {
		s["max_memory"].reject("it must be at least 256KB")
	}
	if !s["redis"].present() {
		for _, idle := range s.given("prefix", "timeout", "wait", "nodes") {
			idle.failf("%s has no effect without store.redis", idle.label)
		}
		if set(&r.Store.Path, s["path"], parseWord) {
			if strings.EqualFold(r.Store.Path, "none") || strings.EqualFold(r.Store.Path, "off") {
				r.Store.Path = ""
			} else {
				r.Store.Path, _ = s["path"].path()
			}
		}
		return
	}

	r.Store.Path, r.Store.Redis = "", readRedis(s["redis"].hidden())
	set(&r.Store.Timeout, s["timeout"], ParseDuration)
	set(&r.Store.Wait, s["wait"], ParseDuration)
	set(&r.Store.Nodes, s["nodes"], between(1, 10_000))
	if set(&r.Store.Prefix, s["prefix"], parseName) && strings.ContainsAny(r.Store.Prefix, "{}") {
		s["prefix"].reject("it cannot hold braces, which choose a cluster's slot")
	}
	if idle := s["path"]; idle.present() {
		idle.failf("path has no effect with store.redis, which keeps the counts; remove it")
	}
}

func readRedis(v value) *Redis {
	s := settings{"url": v}
	if !v.isText() {
		s = v.settings("url", "cluster", "sentinels", "master", "username", "password",
			"sentinel_username", "sentinel_password", "db", "tls")
	}
	redis := &Redis{Cluster: s["cluster"].present()}
	set(redis, s["url"], parseRedisURL)
	for _, list := range s.given("cluster", "sentinels") {
		redis.Addresses = someOf(list, parseHostPort)
	}
	for name, to := range map[string]*string{
		"master": &redis.Master, "username": &redis.Username, "password": &redis.Password,
		"sentinel_username": &redis.SentinelUsername, "sentinel_password": &redis.SentinelPassword,
	} {
		set(to, s[name], parseWord)
	}
	set(&redis.DB, s["db"], between(0, 1<<20))
	readRedisTLS(redis, s["tls"])

	switch sentinels := s["sentinels"]; {
	case len(s.given("url", "cluster", "sentinels")) != 1:
		v.failf("redis is a URL, or has exactly one of url, cluster and sentinels")
	case sentinels.present() && !s["master"].present():
		sentinels.failf("sentinels needs master, the name under which they watch the server")
	case !sentinels.present():
		for _, idle := range s.given("master", "sentinel_username", "sentinel_password") {
			idle.failf("%s has no effect without sentinels", idle.label)
		}
	}
	if redis.Username != "" && redis.Password == "" && !s["password"].present() {
		v.failf("a user needs a password; in a URL, write redis://USER:PASSWORD@HOST, or redis://:PASSWORD@HOST")
	}
	if db := s["db"]; db.present() && redis.Cluster {
		db.failf("db has no effect on a cluster, which has only one")
	}
	return redis
}

func readRedisTLS(redis *Redis, v value) {
	if !v.present() || v.isText() {
		if byURL := redis.TLS; set(&redis.TLS, v, parseBool) && byURL && !redis.TLS {
			v.failf("tls is off, but the URL asks for it; remove one of the two")
		}
		return
	}
	s, readable := v.settings("ca", "cert", "key"), true
	for name, to := range map[string]*string{"ca": &redis.CA, "cert": &redis.Cert, "key": &redis.Key} {
		if s[name].present() {
			content, ok := s[name].content()
			*to, readable = string(content), readable && ok
		}
	}
	redis.TLS = true
	if _, err := redis.TLSConfig(); err != nil && readable {
		v.reject(err.Error())
	}
}

func parseRedisURL(text string) (Redis, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"redis", "rediss", "valkey", "valkeys"}, u.Scheme) {
		return Redis{}, errors.New("write redis://HOST:PORT/DB, or rediss:// for TLS; give a password with odd signs as {url: ..., password: ...}")
	}
	redis := Redis{
		Addresses: []string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379"))},
		Username:  u.User.Username(), TLS: u.Scheme == "rediss" || u.Scheme == "valkeys",
	}
	if _, err := parseHostPort(redis.Addresses[0]); err != nil {
		return Redis{}, errors.New("the port must be at most 65535")
	}
	redis.Password, _ = u.User.Password()
	if redis.DB, err = strconv.Atoi(cmp.Or(strings.Trim(u.Path, "/"), "0")); err != nil || redis.DB < 0 || u.RawQuery+u.Fragment != "" {
		return Redis{}, errors.New("after the port, the URL holds only the number of a database")
	}
	return redis, nil
}

func parseHostPort(text string) (string, error) {
	if _, err := ParseListen(text); err != nil || !strings.Contains(text, ":") || text[0] == ':' || strings.ContainsAny(text, "/@") {
		return "", errors.New("write each address as HOST:PORT, and several as a [list]")
	}
	return text, nil
}

// readSharing reads how a limit is shared among gateways.
func (r *reader) readSharing(numbers *noren.Limit, s settings) {
	scope, onError := s["scope"], s["on_store_error"]
	set(&numbers.Scope, scope, oneOf(map[string]noren.Scope{"shared": noren.Shared, "node": noren.PerNode, "split": noren.Split}))
	set(&numbers.OnStoreError, onError, oneOf(map[string]noren.OnStoreError{
		"local": noren.LocalOnError, "allow": noren.AllowOnError, "refuse": noren.RefuseOnError,
	}))
	switch {
	case r.Store.Redis == nil:
		for _, idle := range s.given("scope", "on_store_error") {
			idle.failf("%s has no effect without store.redis", idle.label)
		}
	case numbers.Scope == noren.Shared:
	case onError.present():
		onError.failf("on_store_error has no effect on a limit that each gateway counts alone; remove it")
	case len(s.given("quota", "bandwidth", "ban")) > 0:
		scope.failf("a quota or a ban outside Redis would be lost at a restart; remove scope")
	}
}
