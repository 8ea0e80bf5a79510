package upstream

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/noren/noren/internal/upstream/peertest"
)

// A pair is two replicas. Each also has a group of its own, by which a test can reach it.
type pair struct {
	first, second, both *Group
	held                chan struct{} // a request for /hold sends on it, and then waits to receive
}

// newPair has a real server first, and second a port that never answers.
func newPair(t *testing.T) *pair {
	t.Parallel()
	p := &pair{held: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/error":
			w.WriteHeader(http.StatusInternalServerError)
		case "/drop":
			panic(http.ErrAbortHandler)
		case "/hold":
			p.held <- struct{}{}
			<-p.held
		}
	}))
	t.Cleanup(server.Close)
	first := &url.URL{Scheme: "http", Host: server.Listener.Addr().String()}
	second := &url.URL{Scheme: "http", Host: peertest.OpenPort(t).Addr().String()}
	groups := newPools(t, Options{}).Replace([][]*url.URL{{first}, {second}, {first, second}})
	p.first, p.second, p.both = groups[0], groups[1], groups[2]
	return p
}

// tried returns the replica that a request went to.
func tried(g *Group, path string, timeout time.Duration) *Replica {
	x := &Exchange{Request: Request{Method: http.MethodPost, Path: path, Timeout: timeout}}
	if g.Forward(x, patientCaller{}, time.Now()) == nil {
		_ = x.Response.Close()
	}
	return x.Replica
}

func (p *pair) failUntilRest() (first *Replica) {
	for range errorsBeforeRest {
		first = tried(p.first, "/error", peertest.Patience)
	}
	return first
}

func TestAReplicaThatAnswersWithErrorsGoesBeforeAFrozenOne(t *testing.T) {
	p := newPair(t)
	tried(p.second, "/", 20*time.Millisecond)
	first := p.failUntilRest()
	for range 2 {
		if best, _ := p.both.best(nil); best != first {
			t.Error("the frozen replica was picked")
		}
	}
}

func TestOneCallersErrorsDoNotKeepTrafficFromAReplicaThatServesOthers(t *testing.T) {
	p := newPair(t)
	answered := make(chan *Replica)
	go func() { answered <- tried(p.first, "/hold", peertest.Patience) }()
	<-p.held
	if got := standingOf(p.failUntilRest()); got != failing {
		t.Errorf("after the errors, its standing is %d", got)
	}
	p.held <- struct{}{}
	if got := standingOf(<-answered); got != working {
		t.Errorf("after a good answer, its standing is %d", got)
	}
}

func TestADroppedRequestKeepsTrafficFromAReplicaOnlyUntilAProbeOutOfTurn(t *testing.T) {
	p := newPair(t)
	for deadline := time.Now().Add(peertest.Patience); time.Now().Before(deadline); {
		tried(p.first, "/", peertest.Patience)
		first := tried(p.first, "/drop", peertest.Patience)
		for standingOf(first) == silent && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Millisecond) // a regular probe would have ended the rest by now
		if standingOf(first) == working && !first.IsUp() {
			return
		}
	}
	t.Error("it always waited for the next regular probe")
}
