package test

import (
	"net/http"
	"sync"
	"testing"
)

func TestLimitsOnOneCounterMayDifferInConcurrency(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		r := newRig(t)
		release := make(chan struct{})
		r.handler = func(_ http.ResponseWriter, req *http.Request) {
			if req.URL.RawQuery == "hold" {
				<-release
			}
		}
		// Both limits match /download, and only the wider one matches the other paths.
		r.start(settings + `limits:
  - {name: site, key: ip, concurrency: 3, counter: slots}
  - {name: downloads, key: ip, concurrency: 1, counter: slots, match: {path: /download}, status: 503}`)
		var holders sync.WaitGroup
		defer holders.Wait()
		defer close(release)
		hold := func(path string) {
			received := r.received.Load()
			holders.Go(func() { r.expect("200", "GET "+path+"?hold") })
			r.eventually("the request for "+path, func() bool { return r.received.Load() > received })
		}

		hold("/download")
		r.expect("503", "GET /download")
		hold("/")
		hold("/") // so the download took one slot, and its refusal none
		r.expect("429", "GET /")
		r.expect("503", "GET /download")

		release <- struct{}{}
		release <- struct{}{}
		r.eventually("a free slot", func() bool { return r.send("GET /").Status == http.StatusOK })
		r.expect("503", "GET /download") // one is still held, under whichever limit
		release <- struct{}{}
		r.eventually("no slot to be held", func() bool { return r.send("GET /download").Status == http.StatusOK })
	})
}
