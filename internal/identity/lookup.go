package identity

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/net/http/httpguts"
	"golang.org/x/sync/singleflight"

	"github.com/noren/noren/internal/calendar"
)

const (
	// CacheSize bounds each cache of keys or tokens.
	CacheSize = 100_000

	maxKeyBytes    = 4096
	maxLimitsBytes = 4096

	// maxLookups bounds the lookups in progress, most of which wait for a connection.
	maxLookups = 4096

	// RetryInterval is how long to wait, after a service has failed, before asking
	// it again for something that is cached.
	RetryInterval = 5 * time.Second
)

// LookupOptions say where a [Lookup] asks, and how long an answer holds.
type LookupOptions struct {
	URL string
	TTL time.Duration
}

// A Lookup asks the operator's own service who owns an API key.
type Lookup struct {
	options   LookupOptions
	plans     Plans
	service   Service
	onFailure func(error)

	// Unknown keys are cached apart, so that a flood of them evicts no client.
	known, unknown *lru.Cache[Digest, cachedOwner]

	fetches    singleflight.Group // one at a time for each key
	inProgress atomic.Int64
	failing    atomic.Bool // the last fetch failed
	queues     addressQueues
}

var errTooManyLookups = errors.New("too many lookups are waiting for it")

// A cachedOwner is what the service said about one key.
type cachedOwner struct {
	client  *Caller // nil for an unknown key
	staleAt time.Time
}

// NewLookup returns a lookup that reports the service's failures to onFailure. If
// previous is not nil and has the same URL, the new lookup takes over its cache.
func NewLookup(options LookupOptions, plans Plans, previous *Lookup, onFailure func(error)) *Lookup {
	l := &Lookup{options: options, plans: plans, onFailure: onFailure}
	if previous != nil && previous.options.URL == options.URL {
		l.service = previous.service
		l.known = previous.known
		l.unknown = previous.unknown
		return l
	}
	l.service = NewService(options.URL)
	l.known, _ = lru.New[Digest, cachedOwner](CacheSize)
	l.unknown, _ = lru.New[Digest, cachedOwner](CacheSize)
	return l
}

// Options returns what the lookup was made with.
func (l *Lookup) Options() LookupOptions { return l.options }

// Close drops idle connections. The lookup goes on working.
func (l *Lookup) Close() { l.service.Close() }

// find returns the owner of key.
func (l *Lookup) find(ctx context.Context, key string, now time.Time, mode Mode) (*Caller, Validity, error) {
	if len(key) > maxKeyBytes || !httpguts.ValidHeaderFieldValue(key) {
		return nil, Invalid, nil
	}
	digest := DigestOf(key)
	owner, fresh := l.cached(digest, now)
	if !fresh {
		if mode == CacheOnly {
			return nil, Pending, nil
		}
		var err error
		owner, err = l.waitForRefresh(ctx, key, digest, owner, now)
		if err != nil {
			return nil, Invalid, err
		}
	}
	if owner.client == nil {
		return nil, Invalid, nil
	}
	return owner.client, Valid, nil
}

func (l *Lookup) cached(digest Digest, now time.Time) (owner cachedOwner, fresh bool) {
	owner, found := l.known.Get(digest)
	if !found {
		owner, _ = l.unknown.Get(digest)
	}
	return owner, now.Before(owner.staleAt)
}

// waitForRefresh starts a refresh of key, or joins one that is in progress.
func (l *Lookup) waitForRefresh(ctx context.Context, key string, digest Digest, stale cachedOwner, now time.Time) (cachedOwner, error) {
	done := l.fetches.DoChan(string(digest[:]), func() (any, error) {
		return l.refresh(key, digest, now)
	})
	if stale.client != nil && l.failing.Load() {
		return stale, nil // a known client need not wait for the service to fail again
	}
	select {
	case result := <-done:
		if result.Err != nil {
			return cachedOwner{}, ErrUnavailable
		}
		owner, _ := result.Val.(cachedOwner)
		return owner, nil
	case <-ctx.Done():
		return cachedOwner{}, ErrUnavailable
	}
}

// refresh asks the service about key, and caches the result. While the service fails,
// a known key keeps its owner.
func (l *Lookup) refresh(key string, digest Digest, now time.Time) (cachedOwner, error) {
	previous, fresh := l.cached(digest, now)
	if fresh {
		return previous, nil // another request has just refreshed it
	}
	client, err := l.fetchOwner(key)
	l.failing.Store(err != nil)
	ttl := l.options.TTL
	if err != nil {
		l.onFailure(err)
		if previous.client == nil {
			return cachedOwner{}, err
		}
		client = previous.client
		ttl = min(ttl, RetryInterval)
	}

	owner := cachedOwner{client: client, staleAt: now.Add(ttl)}
	if client == nil {
		l.unknown.Add(digest, owner)
		l.known.Remove(digest)
	} else {
		l.known.Add(digest, owner)
		l.unknown.Remove(digest)
	}
	return owner, nil
}

// fetchOwner returns nil and no error if the service does not know the key.
func (l *Lookup) fetchOwner(key string) (*Caller, error) {
	inProgress := l.inProgress.Add(1)
	defer l.inProgress.Add(-1)
	if inProgress > maxLookups {
		return nil, errTooManyLookups
	}
	status, body, err := l.service.Get(http.Header{"X-Api-Key": {key}})
	if err != nil {
		return nil, err
	}
	switch status {
	case http.StatusOK:
		return l.parseOwner(body)
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		return nil, nil
	default:
		return nil, fmt.Errorf("it answered with status %d", status)
	}
}

func (l *Lookup) parseOwner(body []byte) (*Caller, error) {
	var owner struct {
		Client, Plan, Group, Timezone, Starts Scalar
		Limits                                json.RawMessage
	}
	err := json.Unmarshal(body, &owner)
	if err != nil || owner.Client == "" {
		return nil, errors.New(`its answer is not a JSON object with a "client", and with strings or numbers as values`)
	}
	client := &Caller{
		Client: string(owner.Client),
		Group:  string(owner.Group),
		Plan:   l.plans.Read(string(owner.Plan)),
	}
	if owner.Timezone != "" {
		client.Calendar.Zone, err = calendar.ParseZone(string(owner.Timezone))
		if err != nil {
			return nil, fmt.Errorf("the timezone of %q is not valid: %w", owner.Client, err)
		}
	}
	if owner.Starts != "" {
		client.Calendar.Starts, err = calendar.ParseStart(string(owner.Starts))
		if err != nil {
			return nil, fmt.Errorf("the starts of %q is not valid: %w", owner.Client, err)
		}
	}
	client.GroupCalendar = client.Calendar
	client.Limits, err = compactLimits(owner.Limits)
	return client, err
}

// compactLimits returns "" for none, however a service's language writes that.
func compactLimits(limits json.RawMessage) (string, error) {
	var compact bytes.Buffer
	_ = json.Compact(&compact, limits) // it is valid, or absent
	switch text := compact.String(); {
	case len(text) > maxLimitsBytes:
		return "", fmt.Errorf("the limits in its answer have over %d bytes", maxLimitsBytes)
	case text == "null" || text == "{}" || text == "[]":
		return "", nil
	default:
		return text, nil
	}
}
