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
	tlsConfig := &tls.Config{}
	if r.CA != "" {
		tlsConfig.RootCAs = x509.NewCertPool()
		if !tlsConfig.RootCAs.AppendCertsFromPEM([]byte(r.CA)) {
			return nil, errors.New("ca holds no PEM certificate")
		}
	}
	if r.Cert != "" || r.Key != "" {
		certificate, err := tls.X509KeyPair([]byte(r.Cert), []byte(r.Key))
		if err != nil {
			return nil, errors.New("cert and key must be the PEM files of one pair")
		}
		tlsConfig.Certificates = []tls.Certificate{certificate}
	}
	return tlsConfig, nil
}

func readRedis(v value) *Redis {
	s := settings{"url": v}
	if !v.isScalar() {
		s = v.settings(redisSettings)
	}
	redis := &Redis{Cluster: s["cluster"].present()}
	parseInto(redis, s["url"], parseRedisURL)
	for _, list := range s.given("cluster", "sentinels") {
		redis.Addresses = nonEmptyListOf(list, parseHostPort)
	}
	parseInto(&redis.Master, s["master"], parseNonEmpty)
	parseInto(&redis.Username, s["username"], parseNonEmpty)
	parseInto(&redis.Password, s["password"], parseNonEmpty)
	parseInto(&redis.SentinelUsername, s["sentinel_username"], parseNonEmpty)
	parseInto(&redis.SentinelPassword, s["sentinel_password"], parseNonEmpty)
	parseInto(&redis.DB, s["db"], intBetween(0, 1<<20))
	readRedisTLS(redis, s["tls"])

	sentinels := s["sentinels"]
	switch {
	case len(s.given("url", "cluster", "sentinels")) != 1:
		v.failf("redis is a URL, or has exactly one of url, cluster and sentinels")
	case sentinels.present() && !s["master"].present():
		sentinels.failf("sentinels needs master, the name under which they watch the server")
	case !sentinels.present():
		for _, setting := range s.given("master", "sentinel_username", "sentinel_password") {
			setting.failf("%s has no effect without sentinels", setting.label)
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

// readRedisTLS reads tls, which is either a boolean or a mapping of PEM files.
func readRedisTLS(redis *Redis, v value) {
	if !v.present() || v.isScalar() {
		urlAsksForTLS := redis.TLS
		parseInto(&redis.TLS, v, parseBool)
		if urlAsksForTLS && !redis.TLS {
			v.failf("tls is off, but the URL asks for it; remove one of the two")
		}
		return
	}
	s := v.settings(redisTLSSettings)
	allReadable := true
	readPEM := func(file value) string {
		if !file.present() {
			return ""
		}
		content, ok := file.content()
		if !ok {
			allReadable = false
		}
		return string(content)
	}
	redis.TLS = true
	redis.CA = readPEM(s["ca"])
	redis.Cert = readPEM(s["cert"])
	redis.Key = readPEM(s["key"])
	if _, err := redis.TLSConfig(); err != nil && allReadable {
		v.reject(err.Error())
	}
}

var redisSchemes = []string{"redis", "rediss", "valkey", "valkeys"}

const separatePasswordAdvice = "give a password with odd signs as {url: ..., password: ...}"

func parseRedisURL(text string) (Redis, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || !slices.Contains(redisSchemes, u.Scheme) {
		return Redis{}, errors.New("write redis://HOST:PORT/DB, or rediss:// for TLS; " + separatePasswordAdvice)
	}
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379"))
	if _, err := parseHostPort(address); err != nil {
		return Redis{}, errors.New("the port must be at most 65535")
	}
	dbText := cmp.Or(strings.Trim(u.Path, "/"), "0")
	db, err := strconv.Atoi(dbText)
	if err != nil || db < 0 || u.RawQuery != "" || u.Fragment != "" {
		return Redis{}, errors.New("after the port, the URL holds only the number of a database")
	}
	password, _ := u.User.Password()
	return Redis{
		Addresses: []string{address},
		Username:  u.User.Username(),
		Password:  password,
		DB:        db,
		TLS:       u.Scheme == "rediss" || u.Scheme == "valkeys",
	}, nil
}
