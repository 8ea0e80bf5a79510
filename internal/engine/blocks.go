package engine

import (
	"github.com/noren/noren/internal/block"
)

// rejectIfSourceIsBlocked checks the address and the keys, which needs no lookup. It
// reports whether it has rejected the request. An error says why that is malformed.
func (d *decider) rejectIfSourceIsBlocked(blocks *block.Set) (bool, error) {
	now := d.verdict.Time
	found := blocks.OfAddress(d.subject.Addr, now)
	if found == nil && blocks.HasKeys() {
		for key, err := range d.engine.rules.Identity.Secrets(&d.subject.View) {
			if err != nil {
				return false, err
			}
			found = blocks.OfKey(key, now)
			if found != nil {
				break
			}
		}
	}
	return d.rejectIfBlocked(found), nil
}

func (d *decider) rejectIfBlocked(found *block.Block) bool {
	if found == nil {
		return false
	}
	d.refuseUncharged(Blocked)
	d.verdict.Block = found
	return true
}
