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

// fetchLimit keeps forged tokens from hammering the issuer.
var fetchLimit = noren.Limit{Name: "jwks", Rate: 1, Per: 5 * time.Second, Burst: 3}

// A keyring holds the keys that tokens are checked with. If they come from a
// URL it keeps them fresh, and keeps the last good ones through an outage.
type keyring struct {
	keys atomic.Pointer[keySet]

	service identity.Service
	report  Reporter
	limiter *noren.Limiter // counts fetchLimit; nil unless the keys come from a URL
	fetches singleflight.Group
	staleAt atomic.Int64 // in Unix seconds; zero until the first successful fetch
}

func newKeyring(options Options, report Reporter) *keyring {
	k := &keyring{report: report}
	set := &keySet{}
	switch {
	case options.JWKSURL != "":
		k.service = identity.NewService(options.JWKSURL)
		store := noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: noren.MinMaxBytes})
		k.limiter = noren.New(store)
	case options.Secret != "":
		set = secretKeySet(options.Secret)
	default:
		if parsed, err := parseKeySet([]byte(options.JWKS)); err == nil {
			set = parsed
		}
	}
	k.use(set)
	return k
}

// secretKeySet pads a short secret with zeros, as HMAC itself does. The JOSE library
// would otherwise refuse a secret that the issuer already uses.
func secretKeySet(secret string) *keySet {
	const longestHashBytes = 64
	padded := make([]byte, max(len(secret), longestHashBytes))
	copy(padded, secret)
	return &keySet{keys: []jose.JSONWebKey{{Key: padded}}}
}

// use replaces the keys, and reports those that it has to leave out.
func (k *keyring) use(set *keySet) {
	k.keys.Store(set)
	if set.unusable != "" {
		k.report("Some keys of the JWKS cannot be used, so the tokens that they sign count as anonymous.", errors.New(set.unusable))
	}
}

// current returns the keys without waiting. If they are stale, it starts a fetch in
// the background.
func (k *keyring) current(now time.Time) *keySet {
	staleAt := k.staleAt.Load()
	if staleAt != 0 && now.Unix() >= staleAt {
		// Of several callers, only the one that moves staleAt starts the fetch.
		retryAt := now.Add(identity.RetryInterval).Unix()
		if k.staleAt.CompareAndSwap(staleAt, retryAt) {
			k.startFetch(now)
		}
	}
	return k.keys.Load()
}

func (k *keyring) isEmpty() bool { return len(k.keys.Load().keys) == 0 }

// refresh fetches the keys, if they come from a URL and fetchLimit allows, and returns
// the newest.
func (k *keyring) refresh(ctx context.Context, now time.Time) *keySet {
	if k.limiter != nil {
		select {
		case <-k.startFetch(now):
		case <-ctx.Done():
		}
	}
	return k.keys.Load()
}

// startFetch starts a fetch, or joins the one in progress. The channel says when it ends.
func (k *keyring) startFetch(now time.Time) <-chan singleflight.Result {
	return k.fetches.DoChan("", func() (any, error) {
		k.fetch(now)
		return nil, nil
	})
}

func (k *keyring) fetch(now time.Time) {
	limiter := k.limiter.WithClock(func() time.Time { return now })
	decision, _ := limiter.Allow(context.Background(), fetchLimit, "")
	if !decision.Allowed {
		return
	}
	if err := k.download(); err != nil {
		k.report("The JWKS cannot be fetched: tokens are checked against the last keys seen, if any.", err)
		return
	}
	k.staleAt.Store(now.Add(refreshInterval).Unix())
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
	if err != nil {
		return err
	}
	// Replacing the set with an equal one would make every cached token be verified again.
	if !bytes.Equal(body, k.keys.Load().text) {
		k.use(set)
	}
	return nil
}
