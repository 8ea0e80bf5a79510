package identity

import (
	"context"
	"net/netip"
	"time"

	"github.com/noren/noren/internal/keyed"
)

const (
	// lookupsPerAddress leaves half of the service's connections to other addresses.
	lookupsPerAddress = maxConnections / 2

	maxQueueWait = 30 * time.Second
)

// addressQueues limits how many lookups each address has in progress.
type addressQueues struct {
	permits keyed.Semaphores[netip.Prefix]
}

// AcquireLookupPermit waits, if the credentials hold a key that is new to the lookup, until
// their address has few other lookups in progress. So a flood of unknown keys from
// one address delays nobody else. The caller must call end, even after an error.
func (r *Resolver) AcquireLookupPermit(ctx context.Context, c Credentials, address netip.Prefix) (end func(), err error) {
	if r.Lookup == nil || !r.isNewKey(c) {
		return func() {}, nil
	}
	return r.Lookup.queues.acquire(ctx, address)
}

func (r *Resolver) isNewKey(c Credentials) bool {
	isToken := c.key == c.token && LooksLikeJWT(c.token)
	return c.key != "" && !isToken && !r.KnowsKey(c.key)
}

// acquire waits for one of the address's permits. The caller must call release, even
// after an error.
func (q *addressQueues) acquire(ctx context.Context, address netip.Prefix) (release func(), err error) {
	deadline, cancel := context.WithTimeout(context.Background(), maxQueueWait)
	defer cancel()
	giveBack, ok := q.permits.Acquire(ctx, deadline, address, lookupsPerAddress)
	if !ok {
		return func() {}, ErrUnavailable
	}
	release = func() {
		if ctx.Err() != nil {
			// The lookup goes on after its caller has hung up, and so keeps the permit.
			time.AfterFunc(fetchTimeout, giveBack)
		} else {
			giveBack()
		}
	}
	return release, nil
}
