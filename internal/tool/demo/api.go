package demo

import (
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"time"
)

// The sample API can do 400 requests a second.
const (
	workers  = 20
	meanWork = 50 * time.Millisecond
)

// An API greets the client that the gateway names. Like a real one, it has only so many workers.
type API struct {
	busy     chan struct{}
	overload chan struct{} // tells SimulateTraffic to start a flood
}

// NewAPI returns an API whose workers are all idle.
func NewAPI() *API { return &API{busy: make(chan struct{}, workers), overload: make(chan struct{}, 1)} }

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.busy <- struct{}{}
	time.Sleep(meanWork/2 + rand.N(meanWork))
	<-a.busy

	answer := map[string]string{"hello": cmp.Or(r.Header.Get("X-Noren-Client"), "stranger"), "path": r.URL.Path}
	if r.Method == http.MethodPost && r.URL.Path == "/overload" {
		select {
		case a.overload <- struct{}{}:
		default:
		}
		answer = map[string]string{"overload": "For 30 s, the client umbrella sends three times what this API can take."}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}
