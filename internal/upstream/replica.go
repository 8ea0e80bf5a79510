package upstream

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/network/admission"
)

const (
	// firstDialTimeout is for a replica that others can stand in for. It allows for one lost SYN.
	firstDialTimeout = 2 * time.Second
	lastDialTimeout  = 10 * time.Second

	responseBufferBytes = 8 << 10
)

// A Replica is one address of an upstream.
type Replica struct {
	server           *server
	network, address string

	// isBackup marks an IPv6 address of a name that has IPv4 ones too. Those are most likely
	// the same machines, which should not get two shares.
	isBackup bool

	inFlight atomic.Int64
	health   health
	pool     pool
	http2    http2Pool
	offer    atomic.Pointer[http2Offer] // nil until the replica has been asked
}

func newReplica(s *server, network, address string, isBackup bool) *Replica {
	r := &Replica{server: s, network: network, address: address, isBackup: isBackup}
	r.health.init(r)
	r.pool.budget = &s.pools.idle
	r.http2 = http2Pool{replica: r, dialing: make(chan struct{}, 1)}
	return r
}

// Address returns an IP address and a port, or the path of a socket.
func (r *Replica) Address() string { return r.address }

// Origin returns the URL that the replica was configured by, without its path.
func (r *Replica) Origin() string { return r.server.origin }

// InFlight returns how many requests the replica has, including those that it is answering.
func (r *Replica) InFlight() int64 { return r.inFlight.Load() }

// IsUp is false while the replica rests, or if it has no peers and its last request got no response.
func (r *Replica) IsUp() bool { return !r.health.resting.Load() }

func (r *Replica) close() {
	r.health.stop()
	r.pool.close()
	r.http2.close()
}

func (r *Replica) dial(ctx context.Context) (admission.Socket, error) {
	var dialer net.Dialer
	dialed, err := dialer.DialContext(ctx, r.network, r.address)
	if err != nil {
		return nil, err
	}
	socket, _ := dialed.(admission.Socket) // TCP and Unix connections both are
	return socket, nil
}

func (r *Replica) dialHTTP1(ctx context.Context) (*conn, error) {
	dialed, err := r.dial(ctx)
	if err != nil {
		return nil, err
	}
	socket := newSocket(dialed)
	c := &conn{pool: &r.pool, socket: socket, stream: socket}
	c.reader = bufio.NewReaderSize(c, responseBufferBytes)
	if r.server.tls == nil {
		return c, nil
	}
	secure := tls.Client(socket, r.server.tls)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = dialed.Close()
		return nil, err
	}
	c.stream = secure
	return c, nil
}
