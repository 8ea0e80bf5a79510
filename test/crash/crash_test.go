package crash

import (
	"bytes"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

func TestMain(m *testing.M) { norentest.Main(m) }

func TestKillingTheGatewayNeverOverspendsAQuota(t *testing.T) {
	t.Parallel()
	const quota, kills, callers = 4000, 20, 16
	var received, killAt atomic.Int64
	var victim atomic.Pointer[os.Process]
	url := norentest.Upstream(t, func(*http.Request) {
		if received.Add(1) == killAt.Load() {
			_ = victim.Load().Kill()
		}
	})
	config := norentest.WriteConfig(t, "upstream: "+url+"\naccess_log: off\nlimits: [{name: q, quota: 4000/lifetime}]")
	random := rand.New(rand.NewPCG(1, 2))
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
	defer client.CloseIdleConnections()

	var unanswered atomic.Int64 // requests that were in flight at a kill, at most
	for round := 0; round <= kills; round++ {
		p := norentest.Launch(t, "serve", "-c", config)
		victim.Store(p.Cmd.Process)
		killAt.Store(0)
		_, left, err := p.Get(client, "/")
		if ahead := quota - left - received.Load(); err != nil || ahead < 0 || ahead > unanswered.Load() {
			t.Fatalf("after %d kills the count is %d ahead of the upstream, with %d requests cut off: %v", round, ahead, unanswered.Load(), err)
		}
		if round < kills {
			killAt.Store(received.Load() + callers + random.Int64N(120))
		}
		var load sync.WaitGroup
		for range callers {
			load.Go(func() {
				for status := http.StatusOK; status == http.StatusOK; {
					if status, _, _ = p.Get(client, "/"); status == 0 {
						unanswered.Add(1)
					}
				}
			})
		}
		load.Wait()
		if round < kills {
			_ = p.Wait()
		}
	}
	t.Logf("the upstream received %d of %d; %d requests were cut off", received.Load(), quota, unanswered.Load())
	if got := received.Load(); got > quota || got < quota-unanswered.Load() {
		t.Errorf("the upstream received %d requests", got)
	}
}

func TestABanOutlastsAKill(t *testing.T) {
	t.Parallel()
	config := norentest.WriteConfig(t, "upstream: "+norentest.Upstream(t, func(*http.Request) {})+"\nlimits: [{name: api, rate: 1/h, ban: 1h}]")
	p := norentest.Launch(t, "serve", "-c", config)
	p.Expect("200 429", "/")
	p.Kill()
	norentest.Launch(t, "serve", "-c", config).Expect("429", "/")
}

// awaitChange waits until a checkpoint has given the database its tables and
// another content than the original, and returns that.
func awaitChange(t *testing.T, database string, original []byte) []byte {
	t.Helper()
	var previous []byte
	deadline := time.Now().Add(30 * time.Second)
	for now := range time.Tick(50 * time.Millisecond) {
		content, _ := os.ReadFile(database)
		atRest := bytes.Equal(content, previous) && bytes.Contains(content, []byte("CREATE TABLE"))
		if atRest && !bytes.Equal(content, original) {
			return content
		}
		if now.After(deadline) {
			break
		}
		previous = content
	}
	t.Fatal("nothing was saved")
	return nil
}

func TestALongRateOutlastsAKill(t *testing.T) {
	t.Parallel()
	config := norentest.WriteConfig(t, "upstream: "+norentest.Upstream(t, func(*http.Request) {})+"\nlimits: [{name: api, rate: 1/day}]")
	database := strings.TrimSuffix(config, ".yaml") + ".db"
	p := norentest.Launch(t, "serve", "-c", config)
	empty := awaitChange(t, database, nil)
	p.Expect("200", "/")
	awaitChange(t, database, empty)
	p.Kill()
	norentest.Launch(t, "serve", "-c", config).Expect("429", "/")
}

func TestAResetOutlastsAKill(t *testing.T) {
	t.Parallel()
	config := norentest.WriteConfig(t, "upstream: "+norentest.Upstream(t, func(*http.Request) {})+`
admin: {listen: "127.0.0.1:`+redistest.FreePort()+`", token: a-long-admin-token}
limits: [{name: api, rate: 2/h, ban: 1h}]`)
	p := norentest.Launch(t, "serve", "-c", config)
	p.Expect("200 200 429", "/")
	p.Signal(os.Interrupt)
	_ = p.Wait()

	p = norentest.Launch(t, "serve", "-c", config)
	if output, err := norentest.Run(t, "reset", "api", "127.0.0.1", "-c", config); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	p.Kill()
	norentest.Launch(t, "serve", "-c", config).Expect("200 200 429", "/")
}

func TestASecondGatewayDoesNotTakeTheStateFile(t *testing.T) {
	t.Parallel()
	config := norentest.WriteConfig(t, "upstream: "+norentest.Upstream(t, func(*http.Request) {})+"\nlimits: [{name: q, quota: 1/lifetime}]")
	first := norentest.Launch(t, "serve", "-c", config)
	output, err := norentest.Run(t, "serve", "-c", config, "--listen", "0")
	if err == nil || !strings.Contains(output, "another process is using it; stop the other noren") {
		t.Errorf("%v: %s", err, output)
	}
	first.Expect("200 429", "/")
}
