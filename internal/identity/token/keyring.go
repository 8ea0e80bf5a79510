package token

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/sync/singleflight"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/identity"
)

// refreshInterval is how soon a key that the issuer has withdrawn stops working.
const refreshInterval = 5 * time.Minute

// fetchBudget keeps forged tokens from hammering the issuer.
var fetchBudget = noren.Limit{Name: "jwks", Rate: 1, Per: 5 * time.Second, Burst: 3}

// A keyring holds the keys that tokens are checked with. If they come from a
// URL it keeps them fresh, and keeps the last good ones through an outage.
type keyring struct {
	keys atomic.Pointer[keySet]

	service  identity.Service
	trouble  Reporter
	budget   *noren.Limiter
	fetching singleflight.Group
	staleAt  atomic.Int64 // Unix seconds
}

func newKeyring(options Options, trouble Reporter) *keyring {
	k := &keyring{trouble: trouble}
	set := &keySet{}
	if options.JWKSURL != "" {
		k.service = identity.NewService(options.JWKSURL)
		k.budget = noren.New(noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: noren.MinMaxBytes}))
	} else if options.Secret != "" {
		// HMAC pads a short key with zeros itself. Doing so here lets the library
		// take whatever secret the issuer already uses.
		const longestHash = 64
		padded := append([]byte(options.Secret), make([]byte, max(0, longestHash-len(options.Secret)))...)
		set.keys = []jose.JSONWebKey{{Key: padded}}
	} else if parsed, err := parseKeySet([]byte(options.JWKS)); err == nil {
		set = parsed
	}
	k.use(set)
	return k
}

// use replaces the keys, and reports those that it has to leave out.
func (k *keyring) use(set *keySet) {
	k.keys.Store(set)
	if set.unusable != "" {
		k.trouble("Some keys of the JWKS cannot be used, so the tokens that they sign count as anonymous.", errors.New(set.unusable))
	}
}

// current never waits. If the keys are old, it has them fetched for next time.
func (k *keyring) current(now time.Time) *keySet {
	if at := k.staleAt.Load(); at != 0 && now.Unix() >= at && k.staleAt.CompareAndSwap(at, now.Add(identity.RetryInterval).Unix()) {
		k.fetch(now)
	}
	return k.keys.Load()
}

// unavailable returns an error while there are no keys, since a good token then fails too.
func (k *keyring) unavailable() error {
	if len(k.keys.Load().keys) == 0 {
		return identity.ErrUnavailable
	}
	return nil
}

// refreshed fetches the keys, if the budget allows, and returns the newest.
func (k *keyring) refreshed(ctx context.Context, now time.Time) *keySet {
	if k.budget != nil {
		select {
		case <-k.fetch(now):
		case <-ctx.Done():
		}
	}
	return k.keys.Load()
}

func (k *keyring) fetch(now time.Time) <-chan singleflight.Result {
	return k.fetching.DoChan("", func() (any, error) {
		if d, _ := k.budget.WithClock(func() time.Time { return now }).Allow(context.Background(), fetchBudget, ""); !d.Allowed {
			return nil, nil
		}
		if err := k.download(); err != nil {
			k.trouble("The JWKS cannot be fetched: tokens are checked against the last keys seen, if any.", err)
		} else {
			k.staleAt.Store(now.Add(refreshInterval).Unix())
		}
		return nil, nil
	})
}

func (k *keyring) download() error {
	status, body, err := k.service.Get(http.Header{})
	if err != nil {
		return err
	}
	if status != http.StatusOK {
		return fmt.Errorf("it answered with status %d", status)
	}
	set, err := parseKeySet(body)
	if err == nil && !bytes.Equal(body, k.keys.Load().text) {
		k.use(set)
	}
	return err
}
