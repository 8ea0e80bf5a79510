package test

import (
	"flag"
	"os"
	"os/exec"
	"strconv"
	"testing"
)

var withoutFastLane = flag.Bool("standard-lane", false, "run every gateway without its fast lane")

// TestOnTheStandardLane runs this whole suite again, so that no scenario can be
// left out. It skips those that start no gateway, that are about the fast lane, and the
// slow ones that are about what a store or a log holds.
func TestOnTheStandardLane(t *testing.T) {
	t.Parallel()
	again := exec.CommandContext(t.Context(), os.Args[0], "-standard-lane", "-test.timeout=5m",
		"-test.short="+strconv.FormatBool(testing.Short()), "-test.skip=Lane|ThroughTheMiddleware|Fuzz|Replay|RandomEdits|Grant|AnEvent|Threshold|Overage")
	if output, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
