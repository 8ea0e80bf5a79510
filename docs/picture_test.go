package docs

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren"
)

var update = flag.Bool("update", false, "redraw algorithms.svg")

// arrivals are in seconds: a burst before the minute, one after it, and a trickle.
var arrivals = []int{44, 46, 48, 50, 52, 54, 56, 62, 64, 66, 68, 70, 72, 74, 86, 96, 106, 116}

const (
	passed  = `<circle cx="%d" cy="%d" r="5" fill="#1a7f37"/>`
	refused = `<path d="M%d %dm-4 -4l8 8m0 -8l-8 8" stroke="#cf222e" stroke-width="2"/>`
	delayed = `<circle cx="%d" cy="%d" r="4" fill="#fff" stroke="#9a6700" stroke-width="2"/>`
	label   = `<text x="%d" y="%d">%s</text>`
)

func drawAlgorithms(t *testing.T) string {
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	x := func(at time.Duration) int { return 170 + int((at.Seconds()-40)*7) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 290" font-family="sans-serif" font-size="13" fill="#1f2328">`)
	draw(`<rect width="800" height="290" fill="#fff"/>`)
	draw(label, 16, 26, "The same requests, under a rate of 5 a minute")
	for _, at := range []time.Duration{time.Minute, 90 * time.Second, 2 * time.Minute} {
		draw(`<path d="M%d 44V226" stroke="#d0d7de"/>`, x(at))
		draw(label, x(at)-13, 242, fmt.Sprintf("%d:%02d", at/time.Minute, at%time.Minute/time.Second))
	}

	for row, limit := range []noren.Limit{
		{Name: "sliding_window"},
		{Name: "fixed_window", Algorithm: noren.FixedWindow},
		{Name: "token_bucket", Algorithm: noren.TokenBucket},
		{Name: "leaky_bucket, queue: 2", Queue: 2},
	} {
		limit.Rate, limit.Per = 5, time.Minute
		y := 66 + 46*row
		draw(label, 16, y+4, limit.Name)
		var at time.Duration
		limiter := noren.New(noren.NewMemoryStore(noren.MemoryOptions{})).WithClock(func() time.Time { return time.Unix(0, 0).Add(at) })
		for _, second := range arrivals {
			at = time.Duration(second) * time.Second
			switch d, err := limiter.Allow(t.Context(), limit, "key"); {
			case err != nil:
				t.Fatal(err)
			case !d.Allowed:
				draw(refused, x(at), y)
			case d.Delay == 0:
				draw(passed, x(at), y)
			default:
				const lowered = 18
				if leaves := x(at + d.Delay); leaves < 790 {
					draw(`<path d="M%d %dQ%[1]d %[3]d %[4]d %[3]d" fill="none" stroke="#9a6700"/>`, x(at), y, y+lowered, leaves)
					draw(passed, leaves, y+lowered)
				}
				draw(delayed, x(at), y)
			}
		}
	}

	for i, entry := range [][2]string{{passed, "forwarded"}, {delayed, "queued"}, {refused, "refused"}} {
		draw(entry[0], 200+110*i, 270)
		draw(label, 212+110*i, 274, entry[1])
	}
	draw(`</svg>`)
	return svg.String()
}

func TestThePictureShowsWhatTheAlgorithmsDo(t *testing.T) {
	const path = "algorithms.svg"
	want := drawAlgorithms(t)
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if read(t, path)[path] != want {
		t.Errorf("%s is out of date; run go test ./docs -update", path)
	}
}
