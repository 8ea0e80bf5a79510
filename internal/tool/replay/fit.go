package replay

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// A caller is an address with its peak in each of the windows.
type caller struct {
	address  string
	requests int64
	peaks    []int64
}

func callersOf(byWindow []ruleStatistics) (callers []caller) {
	for stored, inFirstWindow := range byWindow[0].keys {
		c := caller{address: inFirstWindow.shown, requests: inFirstWindow.requests}
		for _, stats := range byWindow {
			// A later window lacks the key if maxKeys was reached just then.
			k := cmp.Or(stats.keys[stored], inFirstWindow)
			c.peaks = append(c.peaks, k.peak)
		}
		callers = append(callers, c)
	}
	return callers
}

func (c caller) exceeds(amounts []int64) bool {
	for i, amount := range amounts {
		if c.peaks[i] > amount {
			return true
		}
	}
	return false
}

// fit returns an amount for each window, such that at least the share spare of the
// callers exceeds none. The amounts are the same percentile of each window's peaks,
// rounded up, and that percentile is the lowest that will do.
func fit(callers []caller, spare float64) (amounts []int64) {
	sorted := make([][]int64, len(callers[0].peaks))
	for i := range sorted {
		for _, c := range callers {
			sorted[i] = append(sorted[i], c.peaks[i])
		}
		slices.Sort(sorted[i])
	}
	amountsAt := func(rank int) (amounts []int64) {
		for _, peaks := range sorted {
			amounts = append(amounts, roundUp(peaks[rank]))
		}
		return amounts
	}
	const roundingError = 1e-9
	mustSpare := int(math.Ceil(spare*float64(len(callers)) - roundingError))
	lowestRank := sort.Search(len(callers)-1, func(rank int) bool {
		stopped := outliers(callers, amountsAt(rank))
		return len(callers)-len(stopped) >= mustSpare
	})
	return amountsAt(lowestRank)
}

func outliers(callers []caller, amounts []int64) (found []caller) {
	for _, c := range callers {
		if c.exceeds(amounts) {
			found = append(found, c)
		}
	}
	return found
}

// roundUp returns the next amount that a person would choose.
func roundUp(n int64) int64 {
	for scale := int64(1); ; scale *= 10 {
		for _, tenths := range []int64{10, 12, 15, 20, 25, 30, 40, 50, 60, 80} {
			amount := tenths * scale / 10
			isWhole := tenths*scale%10 == 0
			if isWhole && amount >= n {
				return amount
			}
		}
	}
}
