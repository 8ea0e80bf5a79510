package test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/noren/noren/internal/engine"
)

// A holder keeps the upstream's requests for /hold until they are let go.
type holder struct {
	*rig
	release  chan struct{}
	requests sync.WaitGroup

	mu    sync.Mutex
	order []string // of the targets that the upstream has received
}

func startHolding(t *testing.T, configText string) *holder {
	h := &holder{rig: newRig(t), release: make(chan struct{})}
	h.handler = func(w http.ResponseWriter, req *http.Request) {
		h.mu.Lock()
		h.order = append(h.order, req.RequestURI)
		h.mu.Unlock()
		if req.URL.Path == "/hold" {
			<-h.release
		}
		echoHandler(w, req)
	}
	h.start(configText)
	return h
}

// hold returns once a request has a slot.
func (h *holder) hold(headers ...string) {
	before := h.received.Load()
	h.requests.Go(func() { h.expect("200", "/hold", headers...) })
	h.eventually("the request that holds a slot", func() bool { return h.received.Load() > before })
}

// queue returns once a request waits for a slot.
func (h *holder) queue(target string, headers ...string) {
	before := h.status().Capacity[0].Queued
	h.requests.Go(func() { h.expect("200", target, headers...) })
	h.eventually("the request in the queue", func() bool { return h.status().Capacity[0].Queued > before })
}

func (h *holder) letGo() {
	select {
	case <-h.release:
	default:
		close(h.release)
	}
	h.requests.Wait()
}

const oneSlot = "capacity: {concurrency: 1, wait: 20ms}\n"

func TestAShedRequestGets503AndSpendsNothing(t *testing.T) {
	h := startHolding(t, twoClients+oneSlot+`limits:
  - {name: rate, key: client, rate: 2/h}
  - {name: quota, key: client, quota: 2/day}
  - {name: slots, key: client, concurrency: 1}
  - {name: points, key: client, rate: 100/h, cost: {header: X-Cost, estimate: 50}}`)
	defer h.letGo()
	h.hold(asB)
	shed := h.expect("503 503 503", "/", asA)
	h.expectHeaders(shed.Header, "Retry-After: 1", "X-RateLimit-Remaining: 2")
	equal(h.rig, "requests that reached the upstream", h.received.Load(), 1)
	line := h.logged(1)[0]
	equal(h.rig, "the log", []string{string(line.Limit), line.By, line.Key}, []string{"SHED", "capacity", "a"})
	if line.QueuedMS < 20 {
		t.Errorf("it waited %v ms", line.QueuedMS)
	}

	h.letGo()
	h.expect("200 200 429", "/", asA)
}

func TestSheddingDoesNotMakeGuessingKeysFree(t *testing.T) {
	h := startHolding(t, twoClients+proxied+oneSlot+"limits: [{name: address, key: ip, rate: 2/h}]")
	defer h.letGo()
	h.hold(asB)
	h.expect("503 503 429", "/", from("192.0.2.1"), "X-API-Key: a-guess")
	h.expect("503 503 503", "/", from("192.0.2.2"))
}

func TestAnExceptionNeedsNoSlot(t *testing.T) {
	h := startHolding(t, "capacity: {concurrency: 1, wait: 20ms, except: {path: /healthz}}")
	defer h.letGo()
	h.hold()
	h.expect("200", "/healthz")
	h.expect("503", "/healthz/../other")
}

func TestASlotIsFreeOnceTheResponseBegins(t *testing.T) {
	r := newRig(t)
	r.handler = func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/stream" {
			r.must(http.NewResponseController(w).Flush())
			<-req.Context().Done()
		}
	}
	r.start(oneSlot)
	stream, err := r.client.Do(r.request("/stream", nil))
	r.must(err)
	r.expect("200", "/")
	r.must(stream.Body.Close())
	r.logged(2) // the hang-up has ended the stream
}

func TestASlowUploadGivesItsSlotBack(t *testing.T) {
	r := start(t, "capacity: {concurrency: 1, wait: 20s}")
	conn, replies := r.dial(postHead + "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
	r.eventually("the upload", func() bool { return r.received.Load() == 1 })
	r.expect("200", "/")
	_, err := io.WriteString(conn, "1\r\nb\r\n0\r\n\r\n")
	r.must(err)
	equal(r, "the body", decode[echo](r, r.readReply(replies).Body).Body, "ab")
}

func TestADryRunOfCapacityHoldsNothingBackAndLogsWhatItWouldShed(t *testing.T) {
	h := startHolding(t, adminOnLoopback+twoClients+"dry_run: true\n"+oneSlot)
	defer h.letGo()
	h.hold(asB)
	h.hold(asA)
	h.eventually("the end of the wait", func() bool { return h.status().Capacity[0].Queued == 0 })
	h.letGo()
	equal(h.rig, "the log", h.results(2), map[string]int{"PASSED": 1, string(engine.ShedDryRun): 1})
	equal(h.rig, "who would be shed", h.status().Capacity[0].Waiting[0].Key, "a")
}

func TestSlotsGoToCallersInTurnAndAllAddressesHaveOne(t *testing.T) {
	h := startHolding(t, adminOnLoopback+twoClients+proxied+"capacity: {concurrency: 1, wait: 30s}")
	defer h.letGo()
	h.hold()
	for i := range 6 {
		h.queue("/a", asA)
		h.queue("/anonymous", from(fmt.Sprintf("192.0.2.%d", i)))
	}
	h.queue("/b", asB)
	h.letGo()
	if first := strings.Join(h.order[1:4], " "); !strings.Contains(first, "/b") {
		t.Errorf("the last to come waited behind the others' backlogs: %v", h.order)
	}
}

func TestAQueuedBodyArrivesWholeAndAHangUpInTheQueueSpendsNothing(t *testing.T) {
	h := startHolding(t, adminOnLoopback+"capacity: {concurrency: 1, wait: 30s}\nlimits: [{name: quota, quota: 2/day}]")
	defer h.letGo()
	h.hold()
	queued := func(n int) {
		h.eventually("the queue", func() bool { return h.status().Capacity[0].Queued == n })
	}
	conn, _ := h.dial(plainPost)
	queued(1)
	h.must(conn.Close())
	equal(h.rig, "the status", h.logged(1)[0].Status, 499)

	_, replies := h.dial(postHead + "Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n")
	queued(1)
	h.letGo()
	equal(h.rig, "the body", decode[echo](h.rig, h.readReply(replies).Body).Body, "hello")
}

func TestAHangUpKeepsItsSlotUntilTheBackendHasAnswered(t *testing.T) {
	h := startHolding(t, oneSlot)
	defer h.letGo()
	conn, _ := h.dial("GET /hold HTTP/1.1\r\nHost: a\r\n\r\n")
	h.eventually("the request", func() bool { return h.received.Load() == 1 })
	h.must(conn.(*net.TCPConn).Close())
	h.expect("503 503 503", "/")
	h.letGo()
	equal(h.rig, "the status", h.logged(4)[3].Status, 499)
	h.expect("200", "/")
}

func TestClaimingToBeAnRPCDoesNotLetAHangUpFreeItsSlot(t *testing.T) {
	h := startHolding(t, oneSlot)
	defer h.letGo()
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	ctx, hangUp := context.WithCancel(t.Context())
	claiming := h.request("POST /hold", nil, "Content-Type: application/connect+json").WithContext(ctx)
	h.requests.Go(func() {
		if response, err := transport.RoundTrip(claiming); err == nil {
			t.Error("it was answered:", response.Status, response.Body.Close())
		}
	})
	h.eventually("the request, after the greeting that asks for HTTP/2", func() bool { return h.received.Load() == 2 })
	hangUp()
	h.expect("503 503 503", "/")
	h.letGo()
	equal(h.rig, "the status", h.logged(4)[3].Status, 499)
}

func TestEachBackendHasItsOwnCapacityAndKeepsItThroughAReload(t *testing.T) {
	h := &holder{rig: newRig(t), release: make(chan struct{})}
	h.handler = func(http.ResponseWriter, *http.Request) { <-h.release }
	other := h.startReplica(echoHandler)
	text := adminOnLoopback + oneSlot + `upstream: $UPSTREAM
routes:
  - {name: same, match: {path: /same}, upstream: $UPSTREAM/v2}
  - {name: other, match: {path: /other}, upstream: ` + other.URL + `, capacity: auto}`
	h.start(text)
	defer h.letGo()
	h.hold()
	h.reload(text + "\n" + roomy)
	h.expect("503", "/same")
	h.expect("200", "/other")

	backend := fmt.Sprintf(`{backend=%q`, h.upstream.URL)
	h.expectMetrics(
		"noren_capacity_limit"+backend+"} 1",
		"noren_capacity_in_flight"+backend+"} 1",
		"noren_capacity_requests_total"+backend+`,result="shed"} 1`,
		fmt.Sprintf("noren_capacity_limit{backend=%q} 200", other.URL),
		`noren_refusals_total{cause="shed"} 1`,
		`noren_requests_total{result="passed"} 2`,
	)
}

func TestTheDashboardShowsTheQueueAndWhoIsShed(t *testing.T) {
	atBothWidths(t, func(t *testing.T, size screen) {
		h := startHolding(t, adminOnLoopback+twoClients+oneSlot)
		defer h.letGo()
		h.hold(asB)
		h.expect("503 503", "/", asA)
		h.expect("503", "/")
		b := h.openDashboard(size)
		b.shows("#capacities", "Lets the backend work on 1 request at once.", "Shed 3", "In flight 1", "a 0 2", "all callers without an identity 0 1")
		b.shows("#all", "3 shed for lack of capacity (503)")

		h.reload(adminOnLoopback + "capacity: auto")
		b.shows("#capacities", "No overload so far", "Slots 200")
	})
}
