package rule

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// DefaultCapacityWait is how long a request waits for a slot unless told otherwise.
const DefaultCapacityWait = time.Second

// HandlerBackend names the one backend of the middleware.
const HandlerBackend = "the handler"

// A Capacity says how a backend's slots are found and shared. Rules say what a caller may
// have, and this says what the backend can take.
type Capacity struct {
	Backend string         // its name, by which its limiter is found again after a reload
	Routes  []*match.Route // that lead to it; nil stands for requests without a route

	Concurrency int // 0 to have it found
	Wait        time.Duration
	Except      match.Conditions
	DryRun      bool

	// Key says who gets a fair share. If it is empty, that is the client, else the user.
	Key key.Key

	// A caller's weight is WeightOf's, else its plan's, else 1.
	Weights  map[string]float64
	WeightOf func(*http.Request) float64
}

func (s *Set) indexCapacities() error {
	s.Capacities = slices.Clone(s.Capacities)
	s.capacityByRoute = map[*match.Route]*Capacity{}
	for i, described := range s.Capacities {
		if described.Concurrency < 0 || described.Wait < 0 {
			return errors.New("a capacity's Concurrency and Wait cannot be negative")
		}
		c := *described
		c.DryRun = c.DryRun || s.DryRun
		s.Capacities[i] = &c
		for _, route := range c.Routes {
			s.capacityByRoute[route] = &c
		}
	}
	return nil
}

// Capacity returns the one that the request needs a slot of, or nil.
func (s *Subject) Capacity() *Capacity {
	c := s.set.capacityByRoute[s.Route]
	if c == nil || c.Except.Exempts(&s.Subject) {
		return nil
	}
	return c
}

// A Share says whose turn a request waits for.
type Share struct {
	Key    string // may hold a secret's digest
	Shown  string
	Weight float64

	// IsAnonymous means that the request lacks the key, and its address stands in.
	IsAnonymous bool
}

var (
	clientKey = key.Key{{Kind: key.Client}}
	userKey   = key.Key{{Kind: key.User}}
)

// ShareOf returns the request's share of c.
func (s *Subject) ShareOf(c *Capacity) Share {
	k := c.Key
	switch {
	case len(k) > 0:
	case s.Caller.Client == "" && s.Caller.User != "":
		k = userKey
	default:
		k = clientKey
	}
	source := key.Source{Subject: &s.Subject, IPv6Prefix: s.set.IPv6Prefix, Cache: &s.cache}
	stored, missing, err := k.Append(nil, source)
	if missing != nil || err != nil {
		// No other part may stay, or making up its values would win more turns.
		address := string(key.Key{{Kind: key.IP}}.AppendShown(nil, source))
		return Share{Key: address, Shown: address, Weight: c.weightOf(s, identity.Anonymous), IsAnonymous: true}
	}
	return Share{Key: string(stored), Shown: string(k.AppendShown(nil, source)), Weight: c.weightOf(s, s.Caller.Plan)}
}

// The bounds of a weight.
const (
	MinWeight = 0.001
	MaxWeight = 1000
)

func (c *Capacity) weightOf(s *Subject, plan string) float64 {
	weight := c.Weights[plan]
	if c.WeightOf != nil {
		weight = c.WeightOf(s.HTTP)
	}
	if weight > 0 {
		return min(max(weight, MinWeight), MaxWeight)
	}
	return 1
}
