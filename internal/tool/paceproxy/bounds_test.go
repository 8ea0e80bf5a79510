package paceproxy_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/tool/paceproxy"
)

// An origin is an API in memory. It gets each request with its whole body.
type origin func(w http.ResponseWriter, body string)

func (handle origin) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
		_ = r.Body.Close()
	}
	recorder := httptest.NewRecorder()
	handle(recorder, string(body))
	response := recorder.Result()
	response.Request = r
	return response, nil
}

func inMemory(t *testing.T, options paceproxy.Options, api origin) *rig {
	options.Origin, _ = url.Parse("https://api.test/v1")
	options.Progress = io.Discard
	return &rig{T: t, proxy: paceproxy.New(options, api)}
}

// A countedBody adds what is read of it to a total.
type countedBody struct {
	io.Reader
	total *atomic.Int64
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.total.Add(int64(n))
	return n, err
}

func TestWaitingBodiesAreReadOnlyAsTheBudgetAllowsAndAllAreServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1000
		memory, opensAt := budget.New(3*size), time.Now().Add(10*time.Second)
		r := inMemory(t, paceproxy.Options{Memory: memory}, func(w http.ResponseWriter, body string) {
			if time.Now().Before(opensAt) {
				w.Header().Set("Retry-After", "10")
				w.WriteHeader(http.StatusTooManyRequests)
			}
			fmt.Fprint(w, body)
		})
		var read atomic.Int64
		var callers sync.WaitGroup
		for i := range 50 {
			callers.Go(func() {
				body := fmt.Sprintf("%*d", size, i)
				request := httptest.NewRequestWithContext(t.Context(), "PUT", "/", countedBody{strings.NewReader(body), &read})
				request.Host, request.ContentLength = "localhost", size
				response := httptest.NewRecorder()
				r.proxy.ServeHTTP(response, request)
				if response.Code != http.StatusOK || response.Body.String() != body {
					t.Errorf("request %d got %d", i, response.Code)
				}
			})
		}
		synctest.Wait()
		if read.Load() != memory.Size() {
			t.Errorf("%d bytes were read during the pause", read.Load())
		}
		callers.Wait()
		if memory.Used() != 0 {
			t.Errorf("%d bytes are still held", memory.Used())
		}
	})
}

func TestABodyThatGetsNoMemoryInTimeIsStreamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(100)
		memory.TryTake(100)
		r := inMemory(t, paceproxy.Options{Memory: memory}, func(w http.ResponseWriter, body string) { fmt.Fprint(w, body) })
		if response := r.send("PUT", "/", "payload"); response.Body.String() != "payload" {
			t.Errorf("got %d %q", response.Code, response.Body)
		}
	})
}

func TestAModelsCallIsReadAheadButNotHeldWhileTheAPIThinks(t *testing.T) {
	memory := budget.New(100)
	var received []string
	r := inMemory(t, paceproxy.Options{Memory: memory}, func(w http.ResponseWriter, body string) {
		received = append(received, body)
		if memory.Used() != 0 {
			t.Errorf("%d bytes are still held", memory.Used())
		}
		if strings.Contains(body, "big") {
			w.Header().Set("Retry-After", "432")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	for _, model := range []string{"big", "small", "big"} {
		r.send("POST", "/chat/completions", `{"model":"`+model+`"}`)
	}
	if got := strings.Join(received, ""); got != `{"model":"big"}{"model":"small"}` || memory.Used() != 0 {
		t.Errorf("the API received %s, and %d bytes are still held", got, memory.Used())
	}
}

// A pipeListener accepts connections in memory, so that a fake clock can run.
type pipeListener struct {
	net.Listener
	conns chan net.Conn
}

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error {
	close(l.conns)
	return nil
}

const maxConnections = 3

// serve returns a function that sends text on a new connection. The status line
// of the answer comes on its channel.
func (r *rig) serve() func(text string) <-chan string {
	server := paceproxy.NewServer(r.proxy, maxConnections)
	listener := pipeListener{conns: make(chan net.Conn, 100)}
	go func() { _ = server.Serve(listener) }()
	r.Cleanup(func() { _ = server.Shutdown(context.Background()) })
	return func(text string) <-chan string {
		ours, theirs := net.Pipe()
		r.Cleanup(func() { _ = ours.Close() })
		listener.conns <- theirs
		status := make(chan string, 1)
		go func() { _, _ = io.WriteString(ours, text) }()
		go func() {
			line, _ := bufio.NewReader(ours).ReadString('\n')
			status <- line
			_, _ = io.Copy(io.Discard, ours)
		}()
		return status
	}
}

const get = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"

func expectStatus(t *testing.T, status <-chan string, want string) {
	t.Helper()
	if got := <-status; !strings.Contains(got, want) {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestConnectionsAreBoundedAndIdleOnesMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var arrived atomic.Int64
		dial := inMemory(t, paceproxy.Options{}, func(http.ResponseWriter, string) {
			arrived.Add(1)
			time.Sleep(time.Second)
		}).serve()
		expectStatus(t, dial(get), "200") // and it stays open
		synctest.Wait()

		var statuses []<-chan string
		for range 10 {
			statuses = append(statuses, dial(get))
		}
		synctest.Wait()
		if inProgress := arrived.Load() - 1; inProgress != maxConnections {
			t.Errorf("%d requests are in progress", inProgress)
		}
		for _, status := range statuses {
			expectStatus(t, status, "200")
		}
	})
}

func TestACallerThatStallsLosesItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(100)
		dial := inMemory(t, paceproxy.Options{Memory: memory}, func(http.ResponseWriter, string) { t.Error("it was sent") }).serve()
		expectStatus(t, dial("PUT / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\nhalf"), "400")
		if memory.Used() != 0 {
			t.Errorf("%d bytes are still held", memory.Used())
		}
	})
}

func TestAHeldRequestMayTakeLongerThanItsBodyMayStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dial := inMemory(t, paceproxy.Options{MaxWait: time.Hour}, func(w http.ResponseWriter, _ string) {
			w.Header().Set("RateLimit", "api;a=0;w=600")
		}).serve()
		for range 2 {
			expectStatus(t, dial("PUT / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}"), "200")
		}
	})
}

func TestHeadersAreBoundedBothWays(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Large", strings.Repeat("x", 300<<10))
	}))
	defer api.Close()
	address, _ := url.Parse(api.URL)
	r := &rig{T: t, proxy: paceproxy.New(paceproxy.Options{Origin: address, Progress: io.Discard}, paceproxy.NewBase())}
	dial := r.serve()
	expectStatus(t, dial(get), "502")
	expectStatus(t, dial("GET / HTTP/1.1\r\nHost: localhost\r\nLarge: "+strings.Repeat("x", 80<<10)+"\r\n\r\n"), "431")
}
