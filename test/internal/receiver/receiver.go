// Package receiver takes noren's events as a customer's server would, with the Standard
// Webhooks library.
package receiver

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const secret = "whsec_YSBzZWNyZXQgb25seSBmb3IgdGhlc2UgdGVzdHM="

// A State is how a receiver answers.
type State int32

// The states.
const (
	Up State = iota
	Failing
	Hanging
)

// A Receiver fails its test on an event that does not verify, or whose ID has come with
// another body.
type Receiver struct {
	tb       testing.TB
	url      string
	state    atomic.Int32
	attempts atomic.Int64

	mu       sync.Mutex
	bodies   map[string]string // of all attempts, by ID
	accepted map[string]event
}

type event struct {
	Type string
	Data struct {
		Name, Key, Plan                 string
		Threshold, Used, Limit, Granted int64
		Start                           time.Time
	}
}

// Start returns a receiver that is up.
func Start(tb testing.TB) *Receiver {
	r := &Receiver{tb: tb, bodies: map[string]string{}, accepted: map[string]event{}}
	server := httptest.NewServer(r)
	tb.Cleanup(server.Close)
	r.url = server.URL
	return r
}

// Config returns the line of a config that sends events here.
func (r *Receiver) Config() string { return "notify: {url: '" + r.url + "', secret: " + secret + "}\n" }

// Set changes how the receiver answers.
func (r *Receiver) Set(state State) { r.state.Store(int32(state)) }

// Attempts returns how many requests have arrived.
func (r *Receiver) Attempts() int64 { return r.attempts.Load() }

func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return // its sender has been killed
	}
	var e event
	verifier, _ := webhooks.NewWebhook(secret)
	if err := cmp.Or(verifier.Verify(body, request.Header), json.Unmarshal(body, &e)); err != nil || e.Type != "quota.threshold" {
		r.tb.Errorf("%v in %s", err, body)
	}
	id := request.Header.Get("Webhook-Id")
	state := State(r.state.Load())

	r.mu.Lock()
	if earlier := cmp.Or(r.bodies[id], string(body)); earlier != string(body) {
		r.tb.Errorf("%s is both %s and %s", id, earlier, body)
	}
	r.bodies[id] = string(body)
	if state == Up {
		r.accepted[id] = e
	}
	r.mu.Unlock()
	r.attempts.Add(1)

	switch state {
	case Up:
	case Failing:
		w.WriteHeader(http.StatusInternalServerError)
	case Hanging:
		<-request.Context().Done()
	}
}

// Events describes one event for each ID that has been accepted, by period, key and use.
func (r *Receiver) Events() (texts []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	inOrder := func(a, b event) int {
		return cmp.Or(a.Data.Start.Compare(b.Data.Start), cmp.Compare(a.Data.Key, b.Data.Key), cmp.Compare(a.Data.Used, b.Data.Used))
	}
	for _, e := range slices.SortedFunc(maps.Values(r.accepted), inOrder) {
		d := e.Data
		texts = append(texts, fmt.Sprintf("%s %s %s %d%% used=%d limit=%d granted=%d %s",
			d.Name, d.Key, d.Plan, d.Threshold, d.Used, d.Limit, d.Granted, d.Start.Format("01-02")))
	}
	return texts
}
