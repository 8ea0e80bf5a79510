// Package config reads and validates noren.yaml, and says it back in words.
package config

import (
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/identity/token"
	"github.com/noren/noren/internal/money"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/match"
)

// Where the gateway, the admin listener and the decision endpoint listen unless told otherwise.
const (
	DefaultListen            = "127.0.0.1:8080"
	DefaultAdminListen       = "127.0.0.1:8081"
	defaultForwardAuthListen = "127.0.0.1:8082"
)

// The values of [Config.AccessLog] that are not a path.
const (
	LogToStdout = "stdout"
	LogOff      = "off"
)

// A Config is a valid configuration, with its defaults filled in.
type Config struct {
	Listen          string
	Certificate     *tls.Certificate // nil for plain HTTP
	Upstream        []*url.URL       // its replicas; may be empty
	UpstreamCAs     *x509.CertPool   // nil for the system's
	UpstreamTimeout time.Duration
	ShutdownTimeout time.Duration
	Routes          []*Route
	FastLane        bool

	APIKey  identity.KeyLocations
	Clients []*Client
	Lookup  *identity.LookupOptions
	JWT     *token.Options

	rule.Settings
	Limits     []*rule.Rule     // the rules, which a config calls limits
	Capacities []*rule.Capacity // one for each backend that has one
	Plans      Plans
	Currency   money.Currency // the one that all its money is in, if it has any
	Store      Store
	Notify     *Notify // may be nil

	AccessLog   string
	Admin       Admin
	ForwardAuth ForwardAuth

	// Files are all the files that the configuration was read from.
	Files []File

	guardedRoutes []*Route // set a key that anonymous callers must not use
}

func defaults() *Config {
	settings := rule.DefaultSettings()
	settings.KeepsUsage = true
	return &Config{
		Listen:          DefaultListen,
		UpstreamTimeout: time.Minute,
		ShutdownTimeout: 30 * time.Second,
		FastLane:        true,
		Settings:        settings,
		APIKey:          identity.KeyLocations{{Header: "X-Api-Key"}},
		Store:           Store{MaxMemory: noren.DefaultMaxBytes, Wait: 5 * time.Second},
		AccessLog:       LogToStdout,
	}
}

// Admin is the listener for metrics, probes and the dashboard.
type Admin struct {
	Listen string // empty for none
	Token  string
}

// ForwardAuth is the listener at which another proxy asks for decisions.
type ForwardAuth struct {
	Listen string // empty for none
}

// Store says where counters live.
type Store struct {
	MaxMemory int64
	Path      string // of the SQLite file; empty for none

	Redis   *Redis // if set, there is no file
	Prefix  string
	Timeout time.Duration
	Wait    time.Duration // how long requests wait for Redis at the start of an outage
	Nodes   int
}

// KeepsRecords reports whether there is anywhere to keep usage, grants and events.
func (s *Store) KeepsRecords() bool { return s.Path != "" || s.Redis != nil }

// A Route sends some requests to an upstream of their own, or just names them.
type Route struct {
	match.Route
	Upstream        []*url.URL
	UpstreamTimeout time.Duration // 0 for the config's
	StripPrefix     string
	SetHeaders      map[string]string // by canonical name
}

// A Client is the owner of some API keys.
type Client struct {
	identity.Caller
	Keys []identity.Digest
}

func (c *Config) knowsCallers() bool { return len(c.Clients) > 0 || c.Lookup != nil || c.JWT != nil }

// HasGateway reports whether there is anywhere to send requests. If not, the
// gateway's listener stays closed.
func (c *Config) HasGateway() bool { return c.Upstream != nil || len(c.Routes) > 0 }
