package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren/internal/config"
)

// windows are those that a suggestion may use: one against bursts, and one
// against a steady drain.
var windows = []struct {
	name, rate string
	length     time.Duration
}{{"per-minute", "1m", time.Minute}, {"per-hour", "1h", time.Hour}}

// A caller is an address with its peak in each of the windows.
type caller struct {
	address  string
	requests int64
	peaks    []int64
}

// A Suggestion is a configuration fitted to logged traffic.
type Suggestion struct {
	Config string
	Report *Report // of the traffic; it says what was skipped
}

// A Brief is what a suggestion starts from.
type Brief struct {
	Upstream       string
	TrustedProxies []string
	Spare          float64 // the share of addresses to leave untouched
}

func (b Brief) settings() string {
	text := "upstream: " + strconv.Quote(b.Upstream) + "\n"
	if len(b.TrustedProxies) > 0 {
		list, _ := json.Marshal(b.TrustedProxies)
		text += "trusted_proxies: " + string(list) + "\n"
	}
	return text
}

// Suggest fits limits by address to logged traffic.
func Suggest(ctx context.Context, options Options, brief Brief) (*Suggestion, error) {
	text := []byte(brief.settings() + "limits:\n")
	for _, w := range windows {
		text = fmt.Appendf(text, "  - {name: %s, rate: 1000000000M/%s}\n", w.name, w.rate)
	}
	unbounded, err := config.Parse("suggest", text)
	if err != nil {
		return nil, err
	}
	options.Peaks = true
	t, report, err := replay(ctx, unbounded, options)
	if err != nil {
		return nil, err
	}
	used := 1
	if report.To.Sub(report.From) > windows[1].length {
		used = 2
	}
	var callers []caller
	for stored, k := range t.limits[0].keys {
		c := caller{address: k.Key, requests: k.Requests}
		for i := range used {
			c.peaks = append(c.peaks, cmp.Or(t.limits[i].keys[stored], k).Peak)
		}
		callers = append(callers, c)
	}
	if len(callers) == 0 {
		return nil, errors.New("the logs hold no request that a limit could count")
	}
	amounts := fit(callers, brief.Spare)
	return &Suggestion{describe(report, callers, amounts, brief), report}, nil
}

func (c caller) exceeds(amounts []int64) bool {
	for i, amount := range amounts {
		if c.peaks[i] > amount {
			return true
		}
	}
	return false
}

// fit returns the lowest round amounts, at one rank in every window, that few
// enough callers exceed.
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
	mustSpare := int(math.Ceil(spare*float64(len(callers)) - 1e-9))
	return amountsAt(sort.Search(len(callers)-1, func(rank int) bool {
		return len(callers)-len(outliers(callers, amountsAt(rank))) >= mustSpare
	}))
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
			if tenths*scale%10 == 0 && tenths*scale/10 >= n {
				return tenths * scale / 10
			}
		}
	}
}

func describe(report *Report, callers []caller, amounts []int64, brief Brief) string {
	stopped := outliers(callers, amounts)
	slices.SortFunc(stopped, func(a, b caller) int {
		return cmp.Or(cmp.Compare(b.peaks[0], a.peaks[0]), cmp.Compare(a.address, b.address))
	})
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(english.Sprintf(format, args...) + "\n") }

	line("# Fitted to %s, from %s to %s UTC.", config.Plural(report.Requests, "request"), report.From.Format(minute), report.To.Format(minute))
	line("# These limits leave %d of %d addresses untouched (%s).", len(callers)-len(stopped), len(callers), share(int64(len(callers)-len(stopped)), int64(len(callers))))
	if len(callers) < 100 {
		line("# Those are few to go by. If they are your load balancers, name them with --trusted-proxies.")
	}
	if len(stopped) > 0 {
		line("#\n# They would stop:")
	}
	for _, c := range stopped[:min(len(stopped), 2*keysListed)] {
		peaks := english.Sprintf("%d in a minute", c.peaks[0])
		if len(amounts) > 1 {
			peaks += english.Sprintf(" and %d in an hour", c.peaks[1])
		}
		line("#   %-18s up to %s, %d in all", c.address, peaks, c.requests)
	}
	if more := len(stopped) - 2*keysListed; more > 0 {
		line("#   and %d more", more)
	}

	text.WriteString("\n" + brief.settings())
	line("\n# Only log who would be refused. Remove this line to enforce the limits.\ndry_run: true\n\nlimits:")
	for i, amount := range amounts {
		if i+1 < len(amounts) && amount >= amounts[i+1] {
			continue // the longer window already implies it
		}
		fmt.Fprintf(&text, "  - {name: %s, key: ip, rate: %d/%s}\n", windows[i].name, amount, windows[i].rate)
	}
	return text.String()
}
