//go:build unix

package replicas

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
)

const callers = 12

// A load is callers that each send one POST after another. Every body is another number.
type load struct {
	t       *testing.T
	gateway *norentest.Server
	client  *http.Client
	sent    atomic.Int64
	stopped atomic.Bool
	running sync.WaitGroup

	mu     sync.Mutex
	served []string
	failed []string
}

// startLoad puts a gateway on its defaults before two replicas. Its callers give up after patience.
func startLoad(t *testing.T, patience time.Duration, a, b *replica) *load {
	config := fmt.Sprintf("upstream: [%q, %q]\naccess_log: off\nlimits: [{name: roomy, rate: 1000000/s}]\n", a.url(), b.url())
	l := &load{
		t:       t,
		gateway: norentest.Launch(t, "serve", "-c", norentest.WriteConfig(t, config)),
		client:  &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: callers}},
	}
	for i := range callers {
		l.running.Go(func() { l.call(i%3 == 0) })
	}
	t.Cleanup(l.stop)
	return l
}

// call uses the standard lane if its bodies are chunked, and otherwise the fast one.
func (l *load) call(chunked bool) {
	for !l.stopped.Load() {
		number := strconv.FormatInt(l.sent.Add(1), 10)
		request, _ := http.NewRequestWithContext(l.t.Context(), http.MethodPost, l.gateway.URL, strings.NewReader(number))
		if chunked {
			request.ContentLength = -1
		}
		response, err := l.client.Do(request)
		if err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
		l.mu.Lock()
		if err == nil && response.StatusCode == http.StatusOK {
			l.served = append(l.served, number)
		} else {
			l.failed = append(l.failed, number)
		}
		l.mu.Unlock()
	}
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.running.Wait()
	l.client.CloseIdleConnections()
}

// awaitTraffic returns once each of the replicas has received some more.
func (l *load) awaitTraffic(replicas ...*replica) {
	l.t.Helper()
	ticker := time.NewTicker(2 * time.Millisecond)
	defer ticker.Stop()
	deadline := time.After(30 * time.Second)
	for _, r := range replicas {
		for goal := r.count() + 100; r.count() < goal; {
			select {
			case <-ticker.C:
			case <-deadline:
				l.t.Fatalf("%s gets no traffic; the gateway said:\n%s", r.address, l.gateway.Tail())
			}
		}
	}
}

// finish checks that nothing arrived twice and that all that was served did arrive. It
// returns how many requests failed.
func (l *load) finish(replicas ...*replica) (failed int) {
	l.t.Helper()
	l.stop()
	arrivals := map[string]int{}
	for _, r := range replicas {
		if !r.Exited() {
			r.Signal(shutDown)
		}
		_ = r.Wait()
		for _, number := range r.received {
			arrivals[number]++
			if arrivals[number] > 1 && number != "" {
				l.t.Errorf("request %s arrived twice", number)
			}
		}
	}
	for _, number := range l.served {
		if arrivals[number] == 0 {
			l.t.Errorf("request %s was answered with 200, and never arrived", number)
		}
	}
	l.t.Logf("%d of %d requests failed", len(l.failed), l.sent.Load())
	return len(l.failed)
}

func startPair(t *testing.T) (steady, other *replica) {
	if testing.Short() {
		t.Skip("runs processes under load")
	}
	t.Parallel()
	return startReplica(t, "127.0.0.1:0"), startReplica(t, "127.0.0.1:0")
}

func TestAReplicaThatIsDeadFromTheStartCostsNoRequestAndGetsTrafficOnceItIsUp(t *testing.T) {
	steady, dead := startPair(t)
	dead.Kill()
	l := startLoad(t, time.Minute, dead, steady)
	l.awaitTraffic(steady)
	l.gateway.Await("A replica rests")

	returned := startReplica(t, dead.address)
	l.awaitTraffic(returned, steady)
	l.gateway.Await("A replica answers again")
	if failed := l.finish(steady, returned); failed > 0 {
		t.Errorf("%d requests failed", failed)
	}
}

func TestAReplicaThatDrainsCostsNoRequest(t *testing.T) {
	steady, _ := startPair(t)
	folder, err := os.MkdirTemp("", "") //nolint:usetesting // the test's own folder is too long for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(folder)
	leaving := startReplica(t, filepath.Join(folder, "api.sock"))
	l := startLoad(t, time.Minute, leaving, steady)
	l.awaitTraffic(leaving, steady)

	leaving.Signal(drain)
	l.gateway.Await("A replica rests")
	l.awaitTraffic(steady)
	leaving.Signal(shutDown)
	_ = leaving.Wait()
	l.awaitTraffic(steady)
	if failed := l.finish(steady, leaving); failed > 0 {
		t.Errorf("%d requests failed:\n%s", failed, l.gateway.Tail())
	}
}

// A server that closes an idle connection may do so with a request on it that it has not
// read. Nothing tells that apart from a crash in mid-request, so it is not sent again.
func TestAReplicaThatShutsDownCostsOnlyTheRequestsThatItDrops(t *testing.T) {
	steady, leaving := startPair(t)
	l := startLoad(t, time.Minute, leaving, steady)
	l.awaitTraffic(leaving, steady)
	leaving.Signal(shutDown)
	_ = leaving.Wait()
	l.awaitTraffic(steady)

	if failed := l.finish(steady, leaving); failed > callers {
		t.Errorf("%d requests failed, and only %d can have been in flight", failed, callers)
	}
	for _, number := range l.failed {
		if slices.Contains(leaving.received, number) {
			t.Errorf("request %s failed, though the replica answered it", number)
		}
	}
}

func TestAReplicaThatIsKilledCostsOnlyTheRequestsInFlight(t *testing.T) {
	steady, killed := startPair(t)
	l := startLoad(t, time.Minute, killed, steady)
	l.awaitTraffic(killed, steady)
	killed.Kill()
	l.awaitTraffic(steady)

	returned := startReplica(t, killed.address)
	l.awaitTraffic(returned)
	if failed := l.finish(steady, killed, returned); failed > callers {
		t.Errorf("%d requests failed, and only %d can have been in flight", failed, callers)
	}
}

func TestAFrozenReplicaIsFoundOutAndGetsTrafficOnceItThaws(t *testing.T) {
	steady, frozen := startPair(t)
	l := startLoad(t, 3*time.Second, frozen, steady)
	l.awaitTraffic(frozen, steady)
	frozen.Signal(syscall.SIGSTOP)
	l.gateway.Await("A replica rests")
	l.awaitTraffic(steady)

	frozen.Signal(syscall.SIGCONT)
	l.gateway.Await("A replica answers again")
	l.awaitTraffic(frozen)
	if failed := l.finish(steady, frozen); failed > callers {
		t.Errorf("%d requests failed, and only %d can have been in flight", failed, callers)
	}
}
