package engine

import (
	"context"
	"hash/maphash"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

// rejectIfAddressIsSpent gives the verdict before a signature check, a lookup or the
// reading of a body, if a limit by address would refuse the request whoever sent it. It reports whether
// it has.
func (d *decider) rejectIfAddressIsSpent(ctx context.Context) bool {
	err := d.selector.addCharges(func(r *rule.Rule) bool {
		return r.IgnoresIdentity() && r.IsRateByAddress() && !r.DryRun && !r.MayReadBody()
	})
	if err == nil && d.peekFindsNoRoom(ctx) {
		// Now be refused in earnest, since that may count or start a ban.
		for i := range d.batch.ops {
			d.batch.ops[i].Action = noren.Take
			d.batch.ops[i].Refused = true
		}
		d.askedAt = d.engine.Now()
		if !d.askStore(ctx) {
			return true
		}
		if longestRefusal(d.batch, enforced) != nil {
			d.judge()
			return true
		}
	}
	d.selector.forget()
	return false
}

func (d *decider) peekFindsNoRoom(ctx context.Context) bool {
	if len(d.batch.charges) == 0 {
		return false
	}
	err := d.batch.peek(ctx, d.engine, d.subject)
	return err == nil && longestRefusal(d.batch, enforced) != nil
}

// hideKeysFromGuessers makes an address that has shown bad credentials get the
// same refusal for all credentials once its own limit is spent. Otherwise the
// headers of the other limits would confirm a guess at no cost.
func (d *decider) hideKeysFromGuessers() {
	var untilReset time.Duration
	spent := false
	for i := range d.batch.charges {
		c := &d.batch.charges[i]
		if c.rule.IsRateByAddress() && !c.rule.DryRun {
			untilReset = max(untilReset, c.decision.ResetAfter)
			spent = spent || d.batch.refuses(c)
		}
	}
	if !d.badCredentials && !spent {
		return
	}

	now := d.verdict.Time
	suspectUntil := d.engine.guessers.cellOf(request.NetworkOf(d.subject.Addr, d.engine.rules.IPv6Prefix))
	if d.badCredentials {
		suspectUntil.Store(max(suspectUntil.Load(), now.Add(untilReset).UnixMicro()))
	}
	if spent && now.UnixMicro() < suspectUntil.Load() {
		d.batch.keepOnly((*rule.Rule).IsRateByAddress)
	}
}

// guessers holds, by a hash of the address, the Unix microsecond until which it is
// suspected of guessing credentials. Addresses that share a cell are treated alike,
// which errs on the safe side.
type guessers [1 << 14]atomic.Int64

var guesserSeed = maphash.MakeSeed()

func (g *guessers) cellOf(network netip.Prefix) *atomic.Int64 {
	hash := maphash.Comparable(guesserSeed, network.Addr().As16())
	return &g[hash%uint64(len(g))]
}
