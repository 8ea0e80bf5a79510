package bench

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
)

// A workload is one comparison of the whole field.
type workload struct {
	name    string
	measure func(field, *testing.B) []result
	charted string // a unit
	title   string
}

var workloads = []workload{
	{"pass", field.pass, cpuMicros, "CPU to pass a request"},
	{"refuse", field.refuse, cpuMicros, "CPU to refuse one"},
	{"post", field.post, cpuMicros, "CPU for a 1 KiB POST"},
	{"upload", field.upload, cpuMicros, "CPU for a 1 MiB upload"},
	{"http2", field.http2, cpuMicros, "CPU to pass a request over HTTP/2 with TLS"},
	{"layered", field.layered, cpuMicros, "CPU with three limits, a quota and the access log"},
	{"many", field.many, cpuMicros, "CPU with 1,000 routes and limits, beside nginx with one"},
	{"saas", field.saas, cpuMicros, "CPU under examples/saas-plans.yaml, beside nginx with four limits"},
	{"capacity", field.capacity, cpuMicros, "CPU with capacity: auto, below capacity"},
	{"redis", field.redis, cpuMicros, "CPU with Redis, beside nginx without"},
	{"flood", field.flood, p99Micros, "A caller's p99 while another key floods"},
	{"idle", field.idle, megabytes, "Memory with 10,000 idle connections"},
}

// BenchmarkGateway runs each gateway alone on one core, with wrk and the backend on another.
// A unit that ends in -x is the median of the paired ratios to nginx.
func BenchmarkGateway(b *testing.B) {
	if runtime.GOOS != "linux" || runtime.NumCPU() < 2 {
		note("the gateways are not compared, as that takes Linux and two cores.")
		b.SkipNow()
	}
	if *roundCount < 1 || *roundLength < time.Second || *roundLength%time.Second != 0 {
		b.Fatal("-rounds must be at least 1, and -round a whole number of seconds")
	}
	shareFileLimit(b)
	f := newField(b)
	var panels []panel
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			results := w.measure(f, b)
			report(b, results)
			panels = append(panels, panel{w, results})
		})
	}
	if *chartPath != "" && !b.Failed() {
		writeChart(b, panels)
	}
}

var manyKeys = load{connections: 64, prefix: "key-", keys: 10_000}

func costOf(b *testing.B, g *gateway, t tally) sample {
	return sample{
		cpuMicros:  g.spent(b).Seconds() * 1e6 / float64(t.requests),
		p99Micros:  float64(t.p99.Microseconds()),
		megabytes:  g.residentMB(b),
		throughput: float64(t.requests) / t.elapsed.Seconds(),
	}
}

// passing measures gateways under a load that reaches no limit.
func passing(b *testing.B, gateways []*gateway, l load) []series {
	return interleave(gateways, func(g *gateway) sample {
		t := l.begin(b, g)()
		mustPass(b, g, t)
		return costOf(b, g, t)
	})
}

func (f field) pass(b *testing.B) []result {
	return summarize(passing(b, f.startAll(b, setup{}), manyKeys))
}

func (f field) post(b *testing.B) []result {
	posts := manyKeys
	posts.bodyBytes = 1024
	return summarize(passing(b, f.startAll(b, setup{}), posts))
}

func (f field) upload(b *testing.B) []result {
	uploads := load{connections: 8, prefix: "key-", keys: 8, bodyBytes: 1 << 20}
	f.backend = startReadingBackend(b, f.backend)
	return summarize(passing(b, f.only(reference, ours).startAll(b, setup{Roomy: true}), uploads))
}

func (f field) refuse(b *testing.B) []result {
	return summarize(interleave(f.startAll(b, setup{Spent: true}), func(g *gateway) sample {
		// Rounds that spend the keys' allowances do not count. nginx renews them every minute.
		for range 20 {
			t := manyKeys.begin(b, g)()
			if cost := costOf(b, g, t); t.failedShare() >= 0.99 {
				mustRefuse(b, g, manyKeys.prefix+"1")
				return cost
			}
		}
		b.Fatalf("%s keeps passing requests over its limit", g.name)
		return nil
	}))
}

func (f field) layered(b *testing.B) []result { return f.besidePlain(b, setup{Layered: true}) }

func (f field) capacity(b *testing.B) []result {
	return f.only(reference, ours).besidePlain(b, setup{Capacity: true})
}

func (f field) many(b *testing.B) []result {
	return f.only(reference, ours).besidePlain(b, setup{OtherRoutes: make([]struct{}, 999)})
}

// saas runs the shipped example, with 10,000 more clients on its pro plan. All the load comes
// from one address, so the limit by address is raised.
func (f field) saas(b *testing.B) []result {
	example, err := os.ReadFile(filepath.Join(norentest.Checkout(b), "examples", "saas-plans.yaml"))
	if err != nil {
		b.Fatal(err)
	}
	var clients strings.Builder
	for i := range manyKeys.keys {
		fmt.Fprintf(&clients, "  client-%d: {keys: [%s%[1]d], plan: pro}\n", i+1, manyKeys.prefix)
	}
	edits := strings.NewReplacer("upstream: http://127.0.0.1:9001", "", "2000/5m", "1000M/5m", "clients:\n", "clients:\n  probe: {keys: [ready]}\n"+clients.String())
	return summarize(passing(b, f.only(reference, ours).startAll(b, setup{Layered: true, Example: edits.Replace(string(example))}), manyKeys))
}

// besidePlain also runs noren with its one plain limit, to tell what a setup adds.
func (f field) besidePlain(b *testing.B, s setup) []result {
	gateways, noren := f.startAll(b, s), slices.Index(f.names, ours)
	if noren < 0 {
		return summarize(passing(b, gateways, manyKeys))
	}
	all := passing(b, append(gateways, f.start(b, ours, setup{})), manyKeys)
	results, plain := summarize(all[:len(gateways)]), all[len(gateways)]
	results[noren].figures["x-own-pass"] = all[noren].over(plain, cpuMicros)
	return results
}

// redis sets noren on Redis beside nginx counting in memory. Redis's own CPU time is left out.
func (f field) redis(b *testing.B) []result {
	return summarize(passing(b, f.only(reference, ours, slowLane).startAll(b, setup{Redis: startRedis(b)}), manyKeys))
}

// flood measures the p99 of callers within their limits, while one key sends all that it can.
func (f field) flood(b *testing.B) []result {
	flooder := load{connections: 64, prefix: "flood-", keys: 1, yields: true}
	polite := load{connections: 4, prefix: "key-", keys: 100, pauseMillis: 2}
	return summarize(interleave(f.startAll(b, setup{}), func(g *gateway) sample {
		waitFlooder, waitPolite := flooder.begin(b, g), polite.begin(b, g)
		flood, served := waitFlooder(), waitPolite()
		mustPass(b, g, served)
		mustRefuse(b, g, flooder.prefix+"1")
		if flood.failedShare() < 0.9 {
			b.Fatalf("%s refused only %d of the flood's %d requests", g.name, flood.failures, flood.requests)
		}
		return sample{p99Micros: float64(served.p99.Microseconds()), "refused/s": float64(flood.failures) / flood.elapsed.Seconds()}
	}))
}

// idle measures memory with 10,000 open connections that have made one request each.
func (f field) idle(b *testing.B) []result {
	const connections = 10_000
	var all []series
	for _, g := range f.startAll(b, setup{Connections: connections * 11 / 10}) { // nginx closes idle ones when nearly full
		all = append(all, series{g.name, []sample{{megabytes: whileIdle(b, g, connections)}}})
	}
	return summarize(all)
}

func whileIdle(b *testing.B, g *gateway, connections int) (residentMB float64) {
	var callers []caller
	use := func(i int) {
		if code, err := callers[i].get("key-" + strconv.Itoa(i)); err != nil || code != http.StatusOK {
			b.Fatalf("%s, connection %d: status %d, error %v", g.name, i, code, err)
		}
	}
	for i := range connections {
		c, err := dial(b, g.address)
		if err != nil {
			b.Fatal(err)
		}
		defer c.Close()
		callers = append(callers, c)
		use(i)
	}
	time.Sleep(2 * time.Second)
	residentMB = g.residentMB(b)
	for i := range callers {
		use(i) // none was closed to save memory
	}
	return residentMB
}
