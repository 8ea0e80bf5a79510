package fleet

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
	"github.com/noren/noren/internal/report"
	"github.com/noren/noren/test/internal/receiver"
)

const (
	billingPeriod = 3 * time.Second

	billingConfig = `
upstream: %s
access_log: off
admin: {listen: "127.0.0.1:0"}
store: {redis: %s}
%s
clients:
  capped: {keys: [capped]}
  mover: {keys: [mover], plan: %s}
  metered: {keys: [metered], plan: metered}
  staff: {keys: [staff], plan: staff}
limits:
  - name: calls
    key: client
    quota: %s
    plans: {small: 5/3s, large: {quota: 30/3s, overage: 50%%}, metered: {overage: allow}, staff: unlimited}
`
)

var customers = []string{"capped", "mover", "metered", "staff"}

// A shop is a fleet that sells calls, and keeps its own books of them.
type shop struct {
	*fleet
	upstream, redis, notify, quota string

	// These are by customer and the end of the period. A call without limit headers
	// that overlaps a period's end may belong to either side.
	surely, perhaps map[sale]int64
}

type sale struct {
	customer string
	end      int64
}

func openShop(t *testing.T, redis, notify, quota string) *shop {
	s := &shop{redis: redis, notify: notify, quota: quota, surely: map[sale]int64{}, perhaps: map[sale]int64{}}
	s.fleet = &fleet{T: t, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}}, received: map[string]int64{}}
	t.Cleanup(s.client.CloseIdleConnections)
	s.upstream = norentest.Upstream(t, s.serveUpstream)
	s.config = norentest.WriteConfig(t, "")
	s.putMoverOn("small")
	for range 3 {
		s.nodes = append(s.nodes, norentest.Launch(t, "serve", "-c", s.config))
	}
	return s
}

func (s *shop) putMoverOn(plan string) {
	text := fmt.Sprintf(billingConfig, s.upstream, s.redis, s.notify, plan, s.quota)
	if err := os.WriteFile(s.config, []byte(text), 0o600); err != nil {
		s.Fatal(err)
	}
}

func endOfPeriod(t time.Time) int64 { return t.Truncate(billingPeriod).Add(billingPeriod).Unix() }

func (s *shop) buy(node int, customer string) {
	r, _ := http.NewRequestWithContext(s.Context(), http.MethodPost, s.node(node).URL+"/paid?customer="+customer, nil)
	r.Header.Set("X-API-Key", customer)
	first := endOfPeriod(time.Now())
	response, err := s.client.Do(r)
	if err != nil {
		return
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	if response.StatusCode != http.StatusOK {
		return
	}
	last := endOfPeriod(time.Now())
	if reset, err := strconv.ParseInt(response.Header.Get("X-RateLimit-Reset"), 10, 64); err == nil && first != last {
		first = time.Unix(reset, 0).Round(billingPeriod).Unix()
		last = first
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if first == last {
		s.surely[sale{customer, first}]++
		return
	}
	for end := first; end <= last; end += int64(billingPeriod.Seconds()) {
		s.perhaps[sale{customer, end}]++
	}
}

// whileSelling has each customer call every gateway, one call at a time, until work returns.
func (s *shop) whileSelling(work func()) {
	var stop atomic.Bool
	var running sync.WaitGroup
	for node := range s.nodes {
		for _, customer := range customers {
			running.Go(func() {
				for pace := time.Tick(20 * time.Millisecond); !stop.Load(); <-pace {
					s.buy(node, customer)
				}
			})
		}
	}
	defer running.Wait()
	defer stop.Store(true)
	work()
}

func (s *shop) awaitPeriodsEnd() {
	end := endOfPeriod(time.Now())
	redistest.Eventually(s, "the period's end", func() bool { return time.Now().Unix() >= end })
}

func (s *shop) admin(node int, args ...string) string {
	s.Helper()
	output, err := s.node(node).Admin(args...)
	if err != nil {
		s.Fatalf("%v: %v: %s", args, err, output)
	}
	return output
}

// billed returns the rows of all periods since a time. Restarting the gateways makes them
// hand over all that they still owe.
func (s *shop) billed(since time.Time) (lines []report.Line) {
	for i := range s.nodes {
		s.stop(s.replace(i))
	}
	for _, date := range slices.Compact([]string{since.UTC().Format(time.DateOnly), time.Now().UTC().Format(time.DateOnly)}) {
		output := s.admin(0, "report", "calls", "--json", "--period", date)
		var ofDate []report.Line
		_, rows, _ := strings.Cut(output, "[") // after any warning
		if err := json.Unmarshal([]byte("["+rows), &ofDate); err != nil {
			s.Fatal(err, output)
		}
		lines = append(lines, ofDate...)
	}
	return lines
}

func usedByCustomer(lines []report.Line) map[string]int64 {
	used := map[string]int64{}
	for _, line := range lines {
		used[line.Key] += line.Used
	}
	return used
}

func TestTheReportEqualsWhatWasServedThroughRestartsAnOutageGrantsAndPlanChanges(t *testing.T) {
	t.Parallel()
	t.Run("Redis", func(t *testing.T) {
		t.Parallel()
		server := durableRedis(t)
		sellThroughFaults(openShop(t, "redis://"+server.Addr, "", "20/3s"), server.Kill, server.Restart)
	})
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		cluster := redistest.Redis.StartCluster(t, 3)
		onEachShard := func(act func(*redistest.Server)) func() {
			return func() {
				for _, shard := range cluster.Shards {
					act(shard)
				}
			}
		}
		s := openShop(t, "{cluster: ['"+cluster.Addrs[0]+"']}", "", "20/3s")
		sellThroughFaults(s, onEachShard((*redistest.Server).Freeze), onEachShard((*redistest.Server).Thaw))
	})
}

func sellThroughFaults(s *shop, fail, mend func()) {
	began := time.Now()
	s.whileSelling(func() {
		s.admin(0, "grant", "calls", "capped", "7")
		s.stop(s.replace(1))
		s.putMoverOn("large")
		s.allSay("Reloaded")
		s.awaitPeriodsEnd()
		fail()
		s.allSay("Redis is unavailable")
		s.awaitPeriodsEnd()
		mend()
		s.allSay("Redis answers")
		s.stop(s.replace(2))
		s.admin(1, "reset", "calls", "mover")
		s.putMoverOn("small")
		s.awaitPeriodsEnd()
	})

	lines := s.billed(began)
	for _, line := range lines {
		period := sale{line.Key, line.End.Unix()}
		if extra := line.Used - s.surely[period]; extra < 0 || extra > s.perhaps[period] {
			s.Errorf("%+v was billed %d, and served %d and perhaps %d more", period, line.Used, s.surely[period], s.perhaps[period])
		}
		if line.Key == "capped" && line.Used > *line.Limit+line.Granted {
			s.Errorf("the quota was overspent: %+v", line)
		}
	}
	used := usedByCustomer(lines)
	for _, customer := range customers {
		if used[customer] != s.received[customer] || used[customer] == 0 {
			s.Errorf("%s was billed %d in all, and served %d", customer, used[customer], s.received[customer])
		}
	}
	s.Logf("%d rows for %v", len(lines), used)
}

func TestAKillBillsAtMostTheRequestsInFlight(t *testing.T) {
	t.Parallel()
	s := openShop(t, "redis://"+redistest.Start(t).Addr, "", "20/3s")
	began := time.Now()
	const kills = 3
	s.whileSelling(func() {
		for node := range kills {
			goal := s.paid.Load() + 50
			redistest.Eventually(t, "traffic", func() bool { return s.paid.Load() >= goal })
			s.replace(node).Kill()
		}
	})
	for customer, used := range usedByCustomer(s.billed(began)) {
		if ahead := used - s.received[customer]; ahead < 0 || ahead > kills {
			t.Errorf("%s was billed %d, and served %d", customer, used, s.received[customer])
		}
	}
}

func TestAnEventOutlastsTheGatewaysThatRaisedItAndAReceiverThatIsDown(t *testing.T) {
	t.Parallel()
	for name, redis := range map[string]func(*testing.T) string{
		"Redis":   func(t *testing.T) string { return "redis://" + redistest.Start(t).Addr },
		"Cluster": func(t *testing.T) string { return "{cluster: ['" + redistest.Redis.StartCluster(t, 3).Addrs[0] + "']}" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook := receiver.Start(t)
			hook.Set(receiver.Failing)
			s := openShop(t, redis(t), hook.Config(), "10/lifetime")
			var callers sync.WaitGroup
			for i := range 30 {
				callers.Go(func() { s.buy(i, "capped") })
			}
			callers.Wait()
			redistest.Eventually(t, "an attempt", func() bool { return hook.Attempts() > 0 })
			for node := range s.nodes {
				s.replace(node).Kill()
			}

			hook.Set(receiver.Up)
			s.buy(0, "capped")
			redistest.Eventually(t, "the events", func() bool { return len(hook.Events()) >= 2 })
			want := []string{"calls capped  80% used=8 limit=10 granted=0 01-01", "calls capped  100% used=10 limit=10 granted=0 01-01"}
			if got := hook.Events(); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
