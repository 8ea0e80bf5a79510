package httplimit_test

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren/httplimit"
)

// workers is a handler that can do 100 requests a second, five at a time.
func workers() http.HandlerFunc {
	busy := make(chan struct{}, 5)
	return func(http.ResponseWriter, *http.Request) {
		busy <- struct{}{}
		time.Sleep(50 * time.Millisecond)
		<-busy
	}
}

// offer sends each target at its rate for 20 s, and counts what was served within a second in the last 10.
func offer(h http.Handler, rates map[string]int) map[string]*atomic.Int64 {
	served := map[string]*atomic.Int64{}
	var requests sync.WaitGroup
	for target, rate := range rates {
		count := new(atomic.Int64)
		served[target] = count
		requests.Go(func() {
			for i := range 22 * rate {
				time.Sleep(time.Second / time.Duration(rate))
				requests.Go(func() {
					began := time.Now()
					inTime := get(h, target).Code == http.StatusOK && time.Since(began) < time.Second
					if inTime && i >= 10*rate && i < 20*rate {
						count.Add(1)
					}
				})
			}
		})
	}
	requests.Wait()
	return served
}

func TestCapacityKeepsTheThroughputAndSharesItByWeight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		capacity := &httplimit.Capacity{
			Key:    func(r *http.Request) string { return r.URL.Path },
			Weight: func(r *http.Request) float64 { return map[string]float64{"/pro": 4}[r.URL.Path] },
		}
		served := offer(guarded(t, httplimit.Options{Capacity: capacity}, workers()), map[string]int{"/pro": 150, "/free": 150, "/polite": 10})
		pro, free, polite := served["/pro"].Load(), served["/free"].Load(), served["/polite"].Load()
		if pro+free+polite < 900 || polite < 99 || pro < 3*free || pro > 5*free {
			t.Errorf("of 1,000 that the handler can do: pro had %d, free %d, and polite %d of its 100", pro, free, polite)
		}
	})
}

func TestWeightsCountAmongAddressesToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		capacity := &httplimit.Capacity{Weight: func(r *http.Request) float64 { return map[string]float64{"/pro": 4}[r.URL.Path] }}
		handler := guarded(t, httplimit.Options{Capacity: capacity}, workers())
		fromOwnAddress := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.RemoteAddr = map[string]string{"/pro": "192.0.2.1:1", "/free": "192.0.2.2:1"}[r.URL.Path]
			handler.ServeHTTP(w, r)
		})
		served := offer(fromOwnAddress, map[string]int{"/pro": 150, "/free": 150})
		if pro, free := served["/pro"].Load(), served["/free"].Load(); pro < 3*free || pro > 5*free {
			t.Errorf("pro had %d, and free %d", pro, free)
		}
	})
}

func TestANegativeCapacityIsAnError(t *testing.T) {
	if _, err := httplimit.New(httplimit.Options{Capacity: &httplimit.Capacity{Wait: -1}}); err == nil {
		t.Error("no error")
	}
}
