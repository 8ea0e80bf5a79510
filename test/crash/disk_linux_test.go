package crash

import (
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/noren/noren/internal/norentest"
)

// A limit on the size of a process's files makes its writes fail as on a full disk.
func limitFiles(t *testing.T, p *norentest.Server, bytes uint64) {
	t.Helper()
	if err := unix.Prlimit(p.Cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil); err != nil {
		t.Fatal(err)
	}
}

func TestAFullDiskAnswers503AndRecovers(t *testing.T) {
	t.Parallel()
	var received atomic.Int64
	config := norentest.WriteConfig(t, "upstream: "+norentest.Upstream(t, func(*http.Request) { received.Add(1) })+`
access_log: off
limits: [{name: q, quota: 10/lifetime, match: {path: /paid}}, {name: r, rate: 20/h}]`)
	p := norentest.Launch(t, "serve", "-c", config)
	p.Expect("200 200", "/paid")

	limitFiles(t, p, 0)
	for range 30 {
		p.Expect("503", "/paid")
	}
	p.ReadUntil("cannot write the state file")
	p.Expect("200", "/free")

	limitFiles(t, p, unix.RLIM_INFINITY)
	deadline := time.After(30 * time.Second)
	for status := 0; status != http.StatusOK; status, _, _ = p.Get(http.DefaultClient, "/paid") {
		select {
		case <-deadline:
			t.Fatal("it did not recover")
		default:
		}
	}
	p.Kill()
	_, left, err := norentest.Launch(t, "serve", "-c", config).Get(http.DefaultClient, "/paid")
	if err != nil || left != 6 || received.Load() != 5 {
		t.Errorf("%d left and %d received, want 6 and 5: %v", left, received.Load(), err)
	}
}

func TestRatesCountedOnAFullDiskAreSavedOnceItRecovers(t *testing.T) {
	t.Parallel()
	config := norentest.WriteConfig(t, "upstream: "+norentest.Upstream(t, func(*http.Request) {})+`
access_log: off
limits: [{name: r, rate: 3/h}]`)
	p := norentest.Launch(t, "serve", "-c", config)
	limitFiles(t, p, 0)
	p.Expect("200 200", "/")
	p.ReadUntil("Counts are not being saved")

	// With the file gone too, the log tells when all is saved.
	if err := os.Remove(strings.TrimSuffix(config, ".yaml") + ".db"); err != nil {
		t.Fatal(err)
	}
	limitFiles(t, p, unix.RLIM_INFINITY)
	p.ReadUntil("written anew with every count")
	p.Kill()
	norentest.Launch(t, "serve", "-c", config).Expect("200 429", "/")
}
