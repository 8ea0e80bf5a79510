package bench

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/capacity/simulation"
)

var (
	seedCount         = flag.Uint64("seeds", 0, "how many times TestSimulatedCapacity runs each scenario")
	capacityChartPath = flag.String("capacity-chart", "", "write the simulation's figures to this SVG `file`")
)

// A comparison is one scenario, and how it is judged.
type comparison struct {
	name string
	simulation.Scenario
	judge func(simulation.Results) score
}

// A score is a share from 0 to 1, and the p99 as a ratio to the unloaded one.
type score struct{ share, slowdown float64 }

// comparisonsByHeading returns them in the order of headings.
func comparisonsByHeading() (headings []string, groups [][]comparison) {
	var overloads, calms []comparison
	for _, o := range simulation.Overloads() {
		overloads = append(overloads, comparison{o.Name, o.Scenario, func(r simulation.Results) score { return score{o.Goodput(r), o.Slowdown(r)} }})
	}
	for _, c := range simulation.Calms() {
		calms = append(calms, comparison{c.Name, c.Scenario, func(r simulation.Results) score { return score{1 - r.ShedShare(), r.Slowdown()} }})
	}
	noisy := simulation.Scenario{Length: 30 * time.Second, Backend: simulation.Usual(), Tenants: []simulation.Tenant{
		{Name: "polite", Rate: simulation.Always(simulation.Throughput / 4)},
		{Name: "noisy", Rate: simulation.Always(4 * simulation.Throughput)},
	}}
	fairness := comparison{"beside a noisy one", noisy, func(r simulation.Results) score {
		polite := r.Between(15*time.Second, noisy.Length).Of("polite")
		return score{polite.ServedShare(), polite.Slowdown()}
	}}
	return []string{"Throughput at 3× overload", "Passed without overload", "Served of a polite tenant"}, [][]comparison{overloads, calms, {fairness}}
}

func (c comparison) meanScore(t *testing.T, l simulatedLimiter, seeds uint64) (mean score) {
	for seed := range seeds {
		s := c.judge(l.run(t, c.Scenario, seed))
		mean.share += s.share / float64(seeds)
		mean.slowdown += s.slowdown / float64(seeds)
	}
	return mean
}

// TestSimulatedCapacity compares noren with its peers. It is a test because only those can have
// a virtual clock. Without -seeds, it only checks that each contender works.
func TestSimulatedCapacity(t *testing.T) {
	headings, groups := comparisonsByHeading()
	if *seedCount == 0 {
		for _, l := range simulatedLimiters {
			if got := groups[0][0].meanScore(t, l, 1); got.share < 0.5 || got.share > 1.05 {
				t.Errorf("%s has a goodput of %.2f", l.name, got.share)
			}
		}
		return
	}

	var chart scoreChart
	for i, group := range groups {
		chart.addHeading(headings[i])
		for _, c := range group {
			var scores []score
			line := fmt.Sprintf("%-40s", c.name)
			for _, l := range simulatedLimiters {
				s := c.meanScore(t, l, *seedCount)
				scores = append(scores, s)
				line += fmt.Sprintf("  %s %5.1f%% %4.1fx", l.name, 100*s.share, s.slowdown)
			}
			t.Log(line)
			chart.addRow(c.name, scores)
		}
	}
	if *capacityChartPath != "" {
		if err := os.WriteFile(*capacityChartPath, []byte(chart.svg()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// A scoreChart has a row for each scenario, and a column of bars for each limiter.
type scoreChart struct {
	body   strings.Builder
	bottom int
}

const (
	scenarioWidth = 240
	scoreWidth    = 145
	fullBarWidth  = 60
)

func (c *scoreChart) addHeading(text string) {
	c.bottom += titleHeight
	fmt.Fprintf(&c.body, `<g font-weight="600"><text y="%d">%s</text>`, c.bottom, text)
	for i, l := range simulatedLimiters {
		fmt.Fprintf(&c.body, `<text x="%d" y="%d">%s</text>`, scenarioWidth+i*scoreWidth, c.bottom, l.name)
	}
	c.body.WriteString("</g>\n")
}

func (c *scoreChart) addRow(name string, scores []score) {
	c.bottom += rowHeight
	fmt.Fprintf(&c.body, `<text y="%d">%s</text>`, c.bottom, name)
	for i, s := range scores {
		colour := muted
		if simulatedLimiters[i].name == ours {
			colour = accent
		}
		x := scenarioWidth + i*scoreWidth
		fmt.Fprintf(&c.body, `<rect x="%d" y="%d" width="%.1f" height="12" fill="%s"/>`, x, c.bottom-10, fullBarWidth*min(s.share, 1), colour)
		fmt.Fprintf(&c.body, `<text x="%d" y="%d">%.0f%% · %.1f×</text>`, x+fullBarWidth+5, c.bottom, 100*min(s.share, 1), s.slowdown)
	}
	c.body.WriteString("\n")
}

func (c *scoreChart) svg() string {
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="system-ui, sans-serif" font-size="12" fill="%[3]s">
<title>Adaptive concurrency limiters in a simulation</title>
%[4]s<text y="%[5]d">Longer is better. Beside each share is the p99 of what was served, as a ratio to the unloaded p99. Means of %[6]d seeds.</text>
</svg>
`, scenarioWidth+len(simulatedLimiters)*scoreWidth, c.bottom+2*rowHeight, ink, &c.body, c.bottom+titleHeight+4, *seedCount)
}
