//go:build unix

package soak

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
)

// A protocol is how a caller speaks to a gateway.
type protocol string

const (
	overHTTP1 protocol = ""
	overHTTP2 protocol = "HTTP/2"
	overGRPC  protocol = "gRPC"
)

// A request in HTTP/1.1 is written by hand, because net/http would tidy its path, and
// would send it again after a failure.
type request struct {
	via      *gateway // by default, any that is serving
	turn     int      // which of those
	protocol protocol
	target   string
	header   []string
	body     string // makes it a POST
	chunked  bool
	due      []int // by default, 200 or 429

	upstream behaviour
	release  chan struct{}

	// deliver writes the request. If it fails, the caller hangs up.
	deliver func(conn *connection, c *call, head, body string) error
	// receive reads the response's body.
	receive func(body io.Reader) ([]byte, error)
}

func (q *request) method() string {
	if q.body != "" || q.protocol == overGRPC {
		return http.MethodPost
	}
	return http.MethodGet
}

func (q *request) headerLines(id int) []string {
	return append([]string{
		callHeader + ": " + strconv.Itoa(id),
		behaviourHeader + ": " + string(cmp.Or(q.upstream, answers)),
		lengthHeader + ": " + strconv.Itoa(len(q.body)),
	}, q.header...)
}

func (q *request) encode(id int) (head, body string) {
	lines := append([]string{q.method() + " " + q.target + " HTTP/1.1", "Host: soak.test"}, q.headerLines(id)...)
	if body = q.body; q.chunked {
		lines, body = append(lines, "Transfer-Encoding: chunked"), fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(body), body)
	} else if body != "" {
		lines = append(lines, "Content-Length: "+strconv.Itoa(len(body)))
	}
	return strings.Join(lines, "\r\n") + "\r\n\r\n", body
}

// route waits for a process that takes requests. It returns nil if the test has ended.
func (r *rig) route(d *deployment, q *request) *process {
	choice := d.gateways
	if q.via != nil {
		choice = []*gateway{q.via}
	}
	for ; r.t.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
		for i := range choice {
			if p := choice[(q.turn+i)%len(choice)].serving.Load(); p != nil {
				return p
			}
		}
	}
	return nil
}

func (r *rig) send(d *deployment, q request) *call {
	c := &call{gateway: d.gateways[0], protocol: q.protocol, method: q.method(), target: q.target, due: q.due, release: q.release}
	if c.due == nil {
		c.due = []int{http.StatusOK, http.StatusTooManyRequests}
	}
	if p := r.route(d, &q); p != nil {
		c.gateway, c.span.from = p.gateway, time.Now()
		r.journal.add(c)
		c.trouble = r.exchange(p, &q, c)
		c.span.to = time.Now()
	}
	return c
}

func (r *rig) exchange(p *process, q *request, c *call) error {
	switch q.protocol {
	case overHTTP2:
		return r.exchangeHTTP2(p, q, c)
	case overGRPC:
		return r.exchangeGRPC(p, q, c)
	default:
		return r.exchangeHTTP1(p, q, c)
	}
}

func (r *rig) exchangeHTTP1(p *process, q *request, c *call) error {
	conn, err := p.connections.take(r.t.Context(), p.address, p.gateway.tls)
	if err != nil {
		return err
	}
	reusable := false
	defer func() { p.connections.giveBack(conn, reusable) }()
	_ = conn.SetDeadline(time.Now().Add(patience))

	head, body := q.encode(c.id)
	var unsent error
	if q.deliver == nil {
		unsent = conn.write(head + body) // a refusal need not wait for all of it
	} else if err := q.deliver(conn, c, head, body); err != nil {
		return err
	}
	response, err := http.ReadResponse(conn.reader, nil)
	if err != nil {
		return err
	}
	if err := r.readResponse(response, q, c); err != nil {
		return err
	}
	reusable = response.Body.Close() == nil && unsent == nil && !response.Close
	return nil
}

// readResponse checks that the response is whole and is the call's own, and notes what it says.
func (r *rig) readResponse(response *http.Response, q *request, c *call) error {
	receive := io.ReadAll
	if q.receive != nil {
		receive = q.receive
	}
	content, err := receive(response.Body)
	if err != nil {
		return err
	}
	end := responseEnd
	if q.upstream == chats {
		end = chatChunk + chatEnd // the caller did not ask for the usage
	}

	if echoed := response.Header.Get(callHeader); echoed == "" {
		own, _ := httputil.DumpResponse(response, false)
		r.search.look(ownAnswers, append(own, content...))
	} else if echoed != strconv.Itoa(c.id) || !bytes.HasSuffix(content, []byte(end)) {
		r.t.Errorf("call %d got the response to call %s, with %d bytes", c.id, echoed, len(content))
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	c.remaining, _ = strconv.Atoi(response.Header.Get("X-RateLimit-Remaining"))
	c.status, c.retryAfter = response.StatusCode, time.Duration(seconds)*time.Second
	return nil
}

var errHungUp = errors.New("the caller hung up")

type connection struct {
	net.Conn
	tcp    *net.TCPConn // beneath any TLS
	reader *bufio.Reader
}

func (c *connection) write(text string) error {
	_, err := io.WriteString(c, text)
	return err
}

// connections are those that callers keep to a process.
type connections struct {
	mu    sync.Mutex
	idle  []*connection
	http2 *http.Transport
	grpc  *grpc.ClientConn // nil until it is needed
}

func (cs *connections) take(ctx context.Context, address string, config *tls.Config) (*connection, error) {
	cs.mu.Lock()
	if len(cs.idle) > 0 {
		defer cs.mu.Unlock()
		conn := cs.idle[0]
		cs.idle = cs.idle[1:]
		return conn, nil
	}
	cs.mu.Unlock()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	tcp := conn.(*net.TCPConn)
	if config != nil {
		conn = tls.Client(conn, config)
	}
	return &connection{conn, tcp, bufio.NewReader(conn)}, nil
}

func (cs *connections) giveBack(conn *connection, reusable bool) {
	if !reusable {
		_ = conn.Close()
		return
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.idle = append(cs.idle, conn)
}

func (cs *connections) close() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, conn := range cs.idle {
		_ = conn.Close()
	}
	cs.idle = nil
	cs.http2.CloseIdleConnections()
	if cs.grpc != nil {
		_ = cs.grpc.Close()
		cs.grpc = nil
	}
}
