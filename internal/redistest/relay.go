//go:build unix

package redistest

import (
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A Relay is a TCP proxy between a server and its clients that injects faults.
type Relay struct {
	Addr string

	// AnswersLost counts the answers that Redis gave and no client got.
	AnswersLost atomic.Int64

	mu      sync.Mutex
	faults  Faults
	random  *rand.Rand
	clients map[net.Conn]bool
}

// Faults say what a relay does to the traffic. With none it just passes it on.
type Faults struct {
	// Each answer is delayed by a random time between these two.
	MinDelay, MaxDelay time.Duration

	// One answer in this many, on average, is dropped and its connection closed.
	LoseOneIn int

	// Down closes every connection, and each new one.
	Down bool
}

// NewRelay returns a relay to the server, which lasts as long as the test.
func (s *Server) NewRelay(faults Faults) *Relay {
	s.tb.Helper()
	listener, err := new(net.ListenConfig).Listen(s.tb.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		s.tb.Fatal(err)
	}
	r := &Relay{
		Addr:    listener.Addr().String(),
		faults:  faults,
		random:  rand.New(rand.NewPCG(1, 2)),
		clients: map[net.Conn]bool{},
	}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { r.serve(client, s.Addr) })
		}
	})
	s.tb.Cleanup(func() {
		_ = listener.Close()
		r.Set(Faults{Down: true})
		running.Wait()
	})
	return r
}

// Set replaces the relay's faults.
func (r *Relay) Set(faults Faults) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = faults
	if faults.Down {
		for conn := range r.clients {
			_ = conn.Close()
		}
		clear(r.clients)
	}
}

// register records a new connection, unless the relay is down.
func (r *Relay) register(client net.Conn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.faults.Down {
		return false
	}
	r.clients[client] = true
	return true
}

// drawFault returns how long to delay the next answer, and whether to drop it then.
func (r *Relay) drawFault() (delay time.Duration, lost bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.faults
	delay = f.MinDelay + time.Duration(r.random.Int64N(int64(f.MaxDelay-f.MinDelay)+1))
	lost = f.LoseOneIn > 0 && r.random.IntN(f.LoseOneIn) == 0
	return delay, lost
}

func (r *Relay) serve(client net.Conn, target string) {
	defer client.Close()
	if !r.register(client) {
		return
	}
	server, err := net.Dial("tcp", target) //nolint:noctx // on loopback, it cannot block
	if err != nil {
		return
	}
	var requests sync.WaitGroup
	requests.Go(func() {
		defer server.Close()
		_, _ = client.(*net.TCPConn).WriteTo(server)
	})
	r.forwardAnswers(server, client)
	_ = client.Close() // ends the copying of requests
	requests.Wait()
}

// forwardAnswers returns when a connection ends or an answer is dropped.
func (r *Relay) forwardAnswers(server, client net.Conn) {
	answer := make([]byte, 1<<16)
	for {
		n, err := server.Read(answer)
		if err != nil {
			return
		}
		delay, lost := r.drawFault()
		time.Sleep(delay)
		if lost {
			r.AnswersLost.Add(1)
			return
		}
		if _, err := client.Write(answer[:n]); err != nil {
			return
		}
	}
}
