// Package config reads and validates noren.yaml, and says it back in words.
package config

import (
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/key"
	"github.com/noren/noren/internal/match"
	"github.com/noren/noren/internal/request"
)

// DefaultListen is where the gateway listens unless told otherwise.
const DefaultListen = "127.0.0.1:8080"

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

	Proxies    request.Proxies
	IPv6Prefix int
	APIKey     identity.KeyPlace
	Clients    []*Client

	Limits []*Limit
	DryRun bool
	Store  Store

	Dialects    []header.Dialect
	CORSOrigins []string
	AccessLog   string

	// Files are all the files that the configuration was read from.
	Files []File
}

func defaults() *Config {
	return &Config{
		Listen:          DefaultListen,
		UpstreamTimeout: time.Minute,
		ShutdownTimeout: 30 * time.Second,
		Proxies:         request.Proxies{Header: request.XForwardedFor},
		IPv6Prefix:      64,
		APIKey:          identity.KeyPlace{Header: "X-Api-Key"},
		Store:           Store{MaxMemory: noren.DefaultMaxBytes},
		Dialects:        []header.Dialect{header.XRateLimit, header.Draft12},
		AccessLog:       LogToStdout,
	}
}

// Store says where counters live.
type Store struct {
	MaxMemory int64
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

// A Limit is one entry of limits.
type Limit struct {
	Name          string
	Counter       string
	Key           key.Key
	OnMissingKey  string
	Match, Except match.Conditions
	Cost          int64
	DryRun        bool
	Status        int
	Body          string

	// The numbers have no Name, and their defaults are left unresolved.
	// Nil means unlimited.
	Numbers  *noren.Limit
	ByPlan   map[string]*noren.Limit
	ByClient map[string]*noren.Limit
}
