package usage

import (
	"slices"
	"strings"
)

// A counter's use follows it to a plan with another length of period, and so do its
// grants. Each length takes a grant up once, while the period that it was made in runs.

// A Grant is what has been added to one period's allowance.
type Grant struct {
	End    int64 // of the period
	Above  int64 // the period's limit and earlier grants, which are spent first
	Amount int64

	// LengthCodes has a byte for each length of period that has the grant. The first is
	// the one that it was made under.
	LengthCodes string
}

// Grants are those of one counter, the oldest first.
type Grants []Grant

// Running drops the grants whose periods have ended.
func (gs Grants) Running(now int64) Grants {
	return slices.DeleteFunc(gs, func(g Grant) bool { return g.End <= now })
}

// Add merges a grant with the last one if it can, so that the list stays short.
func (gs Grants) Add(g Grant) Grants {
	last := len(gs) - 1
	if last < 0 || gs[last].End != g.End || gs[last].LengthCodes != g.LengthCodes {
		return append(gs, g)
	}
	gs[last].Amount = min(gs[last].Amount+g.Amount, MaxGranted)
	return gs
}

// LastEnd returns when the last of their periods ends.
func (gs Grants) LastEnd() (end int64) {
	for _, g := range gs {
		end = max(end, g.End)
	}
	return end
}

// IsTakenBy reports whether a length of period has the grant already.
func (g *Grant) IsTakenBy(lengthCode uint8) bool {
	return strings.IndexByte(g.LengthCodes, lengthCode) >= 0
}

// Take returns how much of the grant a new length of period gets. useLeftBehind is the use
// in the grant's own period that the new one does not count. What that has spent stays behind.
func (g *Grant) Take(lengthCode uint8, useLeftBehind int64) int64 {
	g.LengthCodes += string([]byte{lengthCode})
	spent := min(max(useLeftBehind-g.Above, 0), g.Amount)
	return g.Amount - spent
}
