package engine

import (
	"hash/maphash"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"
)

// hideKeysFromGuessers makes an address that has been answered 401 get the same
// refusal for every key once its own limit is spent. Otherwise the headers of
// the other limits would confirm a guess at no cost.
func (v *Verdict) hideKeysFromGuessers() {
	var untilWhole time.Duration
	spent := false
	for i := range v.charges {
		if c := &v.charges[i]; c.limit.Key.IsAddress() && !c.limit.DryRun {
			untilWhole = max(untilWhole, v.decision(c).ResetAfter)
			spent = spent || v.refuses(c)
		}
	}
	if v.lack.limit == nil && !spent {
		return
	}
	until := v.engine.guessers.slot(v.Subject.Addr, v.engine.rules.IPv6Prefix)
	if v.lack.limit != nil {
		until.Store(max(until.Load(), v.Time.Add(untilWhole).UnixMicro()))
	} else if v.Time.UnixMicro() < until.Load() {
		v.charges = slices.DeleteFunc(v.charges, func(c charge) bool { return !c.limit.Key.IsAddress() })
	}
}

// guessers holds, by a hash of the address, until when it is taken for one.
// Addresses that share a slot are treated alike, which errs on the safe side.
type guessers [1 << 14]atomic.Int64

var guesserSeed = maphash.MakeSeed()

func (g *guessers) slot(addr netip.Addr, ipv6Prefix int) *atomic.Int64 {
	if addr.Is6() {
		addr = netip.PrefixFrom(addr, ipv6Prefix).Masked().Addr()
	}
	return &g[maphash.Comparable(guesserSeed, addr.As16())%uint64(len(g))]
}
