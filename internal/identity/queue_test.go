package identity

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

func TestHangingUpBuysNoFurtherLookupsAndNoAddressIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all addressQueues
		address := netip.MustParsePrefix("203.0.113.7/32")
		for range lookupsPerAddress {
			ctx, hangUp := context.WithCancel(t.Context())
			end, err := all.acquire(ctx, address)
			hangUp()
			end()
			if err != nil {
				t.Fatal(err)
			}
		}
		began := time.Now()
		end, err := all.acquire(t.Context(), address)
		end()
		if waited := time.Since(began); err != nil || waited != fetchTimeout {
			t.Errorf("got %v after %v, want a slot after %v", err, waited, fetchTimeout)
		}
		synctest.Wait()
		if all.permits.Len() != 0 {
			t.Errorf("%d addresses are kept", all.permits.Len())
		}
	})
}

func TestLookupsInProgressAreBounded(t *testing.T) {
	l := NewLookup(LookupOptions{URL: "http://127.0.0.1:1", TTL: time.Minute}, Plans{}, nil, func(error) {})
	l.inProgress.Store(maxLookups)
	if _, err := l.fetchOwner("key"); !errors.Is(err, errTooManyLookups) {
		t.Errorf("got %v", err)
	}
}
