package rule

import "github.com/noren/noren"

// Overage is how far a caller may go beyond a quota. At most one field is set.
type Overage struct {
	Unlimited bool
	Percent   int64 // of the quota
	Amount    int64
}

// IsAllowed reports whether there is any.
func (o Overage) IsAllowed() bool { return o != Overage{} }

// Beyond returns how many units it allows beyond a quota.
func (o Overage) Beyond(quota int64) int64 {
	room := noren.MaxAmount - quota
	if o.Unlimited {
		return room
	}
	share := quota/100*o.Percent + quota%100*o.Percent/100
	return min(share+o.Amount, room)
}
