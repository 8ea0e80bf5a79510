// Package config reads and validates noren.yaml, and says it back in words.
package config

import (
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/calendar"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/identity/token"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/key"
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
	Upstream        *url.URL         // may be nil
	UpstreamCAs     *x509.CertPool   // nil for the system's
	UpstreamTimeout time.Duration
	ShutdownTimeout time.Duration
	Routes          []*Route
	FastLane        bool

	Proxies    request.Proxies
	IPv6Prefix int
	APIKey     identity.KeyPlace
	Clients    []*Client
	Lookup     *identity.LookupOptions
	JWT        *token.Options

	Limits []*Limit
	Plans  Plans
	DryRun bool
	Store  Store

	Dialects    []header.Dialect
	CORSOrigins []string
	AccessLog   string
	UsagePath   string
	Admin       Admin
	ForwardAuth ForwardAuth

	// Files are all the files that the configuration was read from.
	Files []File
}

func defaults() *Config {
	return &Config{
		Listen:          DefaultListen,
		UpstreamTimeout: time.Minute,
		ShutdownTimeout: 30 * time.Second,
		FastLane:        true,
		Proxies:         request.Proxies{Header: request.XForwardedFor},
		IPv6Prefix:      request.DefaultIPv6Prefix,
		APIKey:          identity.KeyPlace{Header: "X-Api-Key"},
		Store:           Store{MaxMemory: noren.DefaultMaxBytes, Wait: 5 * time.Second},
		Dialects:        header.DefaultDialects(),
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
	Wait    time.Duration // for Redis, at the start of an outage
	Nodes   int
}

// A Route sends some requests to an upstream of their own, or just names them.
type Route struct {
	match.Route
	Upstream    *url.URL
	StripPrefix string
	SetHeaders  map[string]string // by canonical name
}

// A Client is the owner of some API keys.
type Client struct {
	identity.Caller
	Keys []identity.Digest
}

// The values of [Limit.OnMissingKey].
const (
	MissingByAddress = "ip"
	MissingReject    = "reject"
	MissingSkip      = "skip"
)

// The values of [Limit.Kind], which are also the settings that hold its amount.
const (
	Rate        = "rate"
	Quota       = "quota"
	Bandwidth   = "bandwidth"
	Concurrency = "concurrency"
)

// A Limit is one entry of limits.
type Limit struct {
	Name          string
	Counter       string
	Kind          string
	Key           key.Key
	OnMissingKey  string
	Match, Except match.Conditions
	Cost          int64 // or the estimate
	CostHeader    string
	CostPaths     []meter.Path
	CountIf       match.Statuses
	Calendar      calendar.Calendar
	DryRun        bool
	Status        int
	Body          string

	LimitHeader, RemainingHeader, RetryAfterHeader string

	// The numbers have no Name, and their defaults are left unresolved.
	// Nil means unlimited.
	Numbers  *noren.Limit
	ByPlan   map[string]*noren.Limit
	ByClient map[string]*noren.Limit
}

func (l *Limit) costsByResponse() bool { return l.CostHeader != "" || len(l.CostPaths) > 0 }

// Resolve fills in the defaults of some of the limit's numbers.
func (l *Limit) Resolve(numbers *noren.Limit) noren.Limit {
	resolved := numbers.Resolved()
	if resolved.Algorithm == noren.LeakyBucket && numbers.Burst == 0 && numbers.Rate > 0 {
		resolved.Burst = l.Cost // one request passes at once, whatever it counts as
	}
	return resolved
}
