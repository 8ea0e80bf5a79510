//go:build unix

package soak

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
)

const (
	callHeader      = "X-Call"
	behaviourHeader = "X-Behaviour"
	lengthHeader    = "X-Length"
	keyHeader       = "X-Key"

	responseEnd  = `{"cost": 3}`
	responseCost = 3
)

// A behaviour is what a caller asks the upstream to do.
type behaviour string

const (
	answers     behaviour = "answer"
	closes      behaviour = "close"    // its connection, after the answer
	occupies    behaviour = "occupy"   // a slot of its key for a moment
	labours     behaviour = "labour"   // in such a slot, for over half of capacity's wait
	chats       behaviour = "chat"     // as a language model
	dawdles     behaviour = "dawdle"   // before the response
	trickles    behaviour = "trickle"  // the response's body
	holds       behaviour = "hold"     // the response's end back until it is released
	gushes      behaviour = "gush"     // a large body
	stalls      behaviour = "stall"    // until the gateway gives up
	vanishes    behaviour = "vanish"   // without a response
	breaksOff   behaviour = "break"    // in the response's body
	garbles     behaviour = "garble"   // the response, quoting the request's secrets
	overreaches behaviour = "oversize" // the bound on a response's headers
)

// An upstream notes each arrival in the journal. It takes nothing from the
// gateway's word. Beside it is the service that looks up API keys.
type upstream struct {
	t        *testing.T
	journal  *journal
	replicas [2]*server
	provider *server // with TLS
	scarce   *server // with a small capacity
	grpc     *grpc.Server
	lookup   *httptest.Server

	mu        sync.Mutex
	occupancy map[string]occupancy // by key
}

type occupancy struct{ now, peak int }

func startUpstream(t *testing.T, j *journal, c certificate) *upstream {
	u := &upstream{t: t, journal: j, occupancy: map[string]occupancy{}}
	newServer := func() *server { return &server{t: t, handler: u, address: freeAddress()} }
	u.replicas = [2]*server{newServer(), newServer()}
	u.scarce = newServer()
	u.provider = newServer()
	u.provider.tls = c.serverConfig()
	u.grpc = grpc.NewServer(grpc.UnknownServiceHandler(serveStream))
	u.lookup = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-API-Key") != lookedUpKey {
			http.Error(w, "unknown key "+r.Header.Get("X-API-Key"), http.StatusNotFound)
			return
		}
		_, _ = io.WriteString(w, `{"client": "looked-up"}`)
	}))
	u.start()
	t.Cleanup(func() { u.stop(); u.lookup.Close() })
	return u
}

func (u *upstream) servers() []*server {
	return []*server{u.replicas[0], u.replicas[1], u.provider, u.scarce}
}

func (u *upstream) start() {
	for _, s := range u.servers() {
		s.start()
	}
}

func (u *upstream) stop() {
	for _, s := range u.servers() {
		s.stop()
	}
}

// A server is one port of the upstream.
type server struct {
	t       *testing.T
	handler http.Handler
	address string
	tls     *tls.Config // may be nil
	running *http.Server
}

func (s *server) start() {
	listener, err := new(net.ListenConfig).Listen(s.t.Context(), "tcp", s.address)
	if err != nil {
		s.t.Fatal(err)
	}
	if s.tls != nil {
		listener = tls.NewListener(listener, s.tls)
	}
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	// It would log each handshake that a fault cuts off.
	running := &http.Server{Handler: s.handler, Protocols: protocols, ErrorLog: log.New(io.Discard, "", 0)}
	s.running = running
	go func() { _ = running.Serve(listener) }()
}

// stop closes the port and every connection.
func (s *server) stop() { _ = s.running.Close() }

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.Atoi(r.Header.Get(callHeader))
	if err != nil {
		u.t.Errorf("the upstream got a request that no caller sent: %s %s", r.Method, r.URL.Path)
		return
	}
	c := u.journal.find(id)
	c.arrivals.Add(1)
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
		u.grpc.ServeHTTP(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set(callHeader, strconv.Itoa(id))
	if behaviour(r.Header.Get(behaviourHeader)) == chats { // the gateway edits this body
		chat(w, body)
		return
	}
	if sent := r.Header.Get(lengthHeader); sent != strconv.Itoa(len(body)) {
		u.t.Errorf("call %d sent a body of %s bytes, and %d arrived as if they were all", id, sent, len(body))
	}
	w.Header().Set("Set-Cookie", "session="+planted("from-upstream"))
	w.Header().Set("Content-Type", "application/json")
	u.behave(w, r, c)
	_, _ = io.WriteString(w, responseEnd)
}

// behave does all that comes before the response's end.
func (u *upstream) behave(w http.ResponseWriter, r *http.Request, c *call) {
	control := http.NewResponseController(w)
	pad := func(bytes int) {
		_, _ = io.WriteString(w, strings.Repeat(" ", bytes))
		_ = control.Flush()
	}
	switch behaviour(r.Header.Get(behaviourHeader)) {
	case answers, chats:
	case closes:
		w.Header().Set("Connection", "close")
	case occupies:
		u.occupyFor(r.Header.Get(keyHeader), 30*time.Millisecond)
	case labours:
		u.occupyFor(r.Header.Get(keyHeader), 600*time.Millisecond)
	case dawdles:
		time.Sleep(200 * time.Millisecond)
	case trickles:
		for range 5 {
			pad(100)
			time.Sleep(40 * time.Millisecond)
		}
	case holds:
		pad(100)
		select {
		case <-c.release:
		case <-r.Context().Done():
		}
	case gushes:
		pad(2 << 20)
	case stalls:
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	case vanishes:
		panic(http.ErrAbortHandler)
	case breaksOff:
		pad(100)
		panic(http.ErrAbortHandler)
	case garbles:
		if conn, _, err := control.Hijack(); err == nil {
			_, _ = io.WriteString(conn, garbled(c.id, r.Header.Get(keyHeader)))
			_ = conn.Close()
		}
		panic(http.ErrAbortHandler)
	case overreaches:
		w.Header().Set("Set-Cookie", strings.Repeat(planted("oversized"), 60_000))
	}
}

// garbled returns one of the responses whose faults a parser is apt to quote.
func garbled(choice int, secret string) string {
	responses := []string{
		secret + "\r\n\r\n",
		"HTTP/1.1 " + secret + "\r\n\r\n",
		"HTTP/1.1 200 OK\r\nSet-Cookie " + secret + "\r\n\r\n",
		"HTTP/1.1 200 OK\r\n Set-Cookie: " + secret + "\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: " + secret + "\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: " + secret + "\r\n\r\n",
	}
	return responses[choice%len(responses)]
}

func (u *upstream) occupyFor(key string, length time.Duration) {
	u.occupy(key, +1)
	time.Sleep(length)
	u.occupy(key, -1)
}

func (u *upstream) occupy(key string, change int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	o := u.occupancy[key]
	u.occupancy[key] = occupancy{o.now + change, max(o.peak, o.now+change)}
}

// peak returns the most requests with this key that were here at once.
func (u *upstream) peak(key string) int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.occupancy[key].peak
}
