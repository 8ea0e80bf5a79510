package meter

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/jsonscan"
)

// Numbers finds the last number at each of some paths, as a [jsonscan.Visitor] of a body.
type Numbers struct {
	paths  []Path
	values []string // by path; empty if there is none

	// LooksInEnvelopes makes a path also find what the streams of language models give
	// one level down, under "message" or "response".
	LooksInEnvelopes bool
}

// NewNumbers returns a visitor for paths.
func NewNumbers(paths []Path) *Numbers {
	return &Numbers{paths: paths, values: make([]string, len(paths))}
}

// Visit notes one value.
func (n *Numbers) Visit(at []jsonscan.Step, value *jsonscan.Value) {
	if value.Kind == jsonscan.Object || value.Kind == jsonscan.Array {
		return
	}
	for i, path := range n.paths {
		if !n.leadsTo(path, at) {
			continue
		}
		if _, isNumber := ParseCost(string(value.Text), 1); isNumber {
			n.values[i] = string(value.Text)
		}
	}
}

func (n *Numbers) leadsTo(path Path, at []jsonscan.Step) bool {
	if n.LooksInEnvelopes {
		path = path.withoutEnvelope()
	}
	if path.is(at) {
		return true
	}
	// Some APIs stream their documents as the elements of one array.
	isWrapped := at[0].InArray || (n.LooksInEnvelopes && isEnvelope(string(at[0].Name)))
	return isWrapped && path.is(at[1:])
}

// Sum adds up the numbers found at paths, and reports whether there was any. Each is
// multiplied by scale and rounded up.
func (n *Numbers) Sum(paths []Path, scale int64) (sum int64, found bool) {
	for i, path := range paths {
		if slices.ContainsFunc(paths[:i], func(earlier Path) bool { return n.isSameField(earlier, path) }) {
			continue
		}
		known := slices.IndexFunc(n.paths, func(other Path) bool { return slices.Equal(other, path) })
		if known < 0 {
			continue
		}
		if amount, isNumber := ParseCost(n.values[known], scale); isNumber {
			sum = min(sum+amount, noren.MaxAmount)
			found = true
		}
	}
	return sum, found
}

func (n *Numbers) isSameField(a, b Path) bool {
	return n.LooksInEnvelopes && slices.Equal(a.withoutEnvelope(), b.withoutEnvelope())
}

// ParseCost reads an amount, multiplies it by scale, and rounds it up.
func ParseCost(text string, scale int64) (int64, bool) {
	amount, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || amount < 0 || math.IsNaN(amount) || math.IsInf(amount, 0) {
		return 0, false
	}
	scaled := amount * float64(scale)
	if scale > 1 {
		scaled = math.Round(scaled*1000) / 1000 // or 0.07 would come to a little over 70,000 millionths
	}
	return int64(math.Ceil(min(scaled, noren.MaxAmount))), true
}
