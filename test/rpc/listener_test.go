package rpc

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"

	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/network/httpserver"
	"github.com/noren/noren/internal/server"
)

func forBothLanes(t *testing.T, test func(*rig)) {
	t.Parallel()
	for _, l := range []layout{plainGateway, standardLane} {
		t.Run(l.name, func(t *testing.T) { test(newRig(t, l, grpcGo).start(noLimits)) })
	}
}

// open returns a bare connection to the gateway, on which text has been sent.
func (r *rig) open(text string) net.Conn {
	r.Helper()
	conn, err := new(net.Dialer).DialContext(r.Context(), "tcp", strings.TrimPrefix(r.url, "http://"))
	must(r.T, err)
	r.Cleanup(func() { _ = conn.Close() })
	must(r.T, conn.SetDeadline(time.Now().Add(5*time.Second))) // sooner than any timeout of the gateway
	_, err = io.WriteString(conn, text)
	must(r.T, err)
	return conn
}

// greet sends the rest of the preface, and waits until the gateway speaks HTTP/2.
func (r *rig) greet(conn net.Conn, rest string) *http2.Framer {
	r.Helper()
	_, err := io.WriteString(conn, rest)
	must(r.T, err)
	framer := http2.NewFramer(conn, conn)
	must(r.T, framer.WriteSettings())
	awaitFrame[*http2.SettingsFrame](r, framer)
	return framer
}

func awaitFrame[F http2.Frame](r *rig, framer *http2.Framer) F {
	r.Helper()
	for {
		frame, err := framer.ReadFrame()
		must(r.T, err)
		if wanted, ok := frame.(F); ok {
			return wanted
		}
	}
}

func (r *rig) awaitMetric(series string, want float64) {
	r.Helper()
	r.eventually(series, func() bool { return r.metric(series) == want })
}

func TestHTTP2WithoutTLSIsChargedToTheBudget(t *testing.T) {
	forBothLanes(t, func(r *rig) {
		const used = "noren_budget_used_bytes"
		before := r.metric(used)
		conn := r.open(http2.ClientPreface[:5])
		r.awaitMetric(used, before+24<<10)
		r.greet(conn, http2.ClientPreface[5:])
		r.awaitMetric(used, before+(24+128)<<10)
		must(r.T, conn.Close())
		r.awaitMetric(used, before)

		r.expect(unary, "a", success("A"))
		equal(r.T, "malformed requests", r.metric("noren_malformed_requests_total"), 0)
	})
}

func TestJunkShorterThanThePrefaceGets400AtOnce(t *testing.T) {
	forBothLanes(t, func(r *rig) {
		line, err := bufio.NewReader(r.open("hello\r\n")).ReadString('\n')
		must(r.T, err)
		equal(r.T, "the answer", line, "HTTP/1.1 400 Bad Request\r\n")
	})
}

// net/http reads only a few bytes of a connection before it finds its first line malformed.
func TestA400EndsWithoutAResetThoughBytesAreUnread(t *testing.T) {
	forBothLanes(t, func(r *rig) {
		for _, rest := range []int{100, 32 << 10} {
			answer, err := io.ReadAll(r.open("hello\r\n" + strings.Repeat("x", rest)))
			must(r.T, err)
			equal(r.T, "the whole answer", strings.HasSuffix(string(answer), "\r\n\r\n400 Bad Request"), true)
		}
	})
}

func TestOnlyTheStartOfAConnectionCanChooseHTTP2(t *testing.T) {
	forBothLanes(t, func(r *rig) {
		answers, err := io.ReadAll(r.open("TRACE / HTTP/1.1\r\nHost: a\r\n\r\n" + http2.ClientPreface))
		must(r.T, err)
		equal(r.T, "the answers", regexp.MustCompile(`HTTP/1.1 \d+`).FindAllString(string(answers), -1), []string{"HTTP/1.1 405", "HTTP/1.1 400"})
	})
}

func TestAStopSendsGoAwayAndWaitsForCalls(t *testing.T) {
	forBothLanes(t, func(r *rig) {
		idle := r.greet(r.open(""), http2.ClientPreface)
		const begun = len("PRI * HTTP/2.0\r\n")
		late := r.open(http2.ClientPreface[:begun])
		cancel := r.hang(bidiStream, "a")

		stopped := make(chan struct{})
		go func() {
			r.stop()
			close(stopped)
		}()
		equal(r.T, "an idle connection", awaitFrame[*http2.GoAwayFrame](r, idle).ErrCode, http2.ErrCodeNo)
		lateFrames := r.greet(late, http2.ClientPreface[begun:])
		equal(r.T, "one that begins during the stop", awaitFrame[*http2.GoAwayFrame](r, lateFrames).ErrCode, http2.ErrCodeNo)

		equal(r.T, "calls that the stop has ended", r.service.released.Load(), 0)
		equal(r.T, "the replies", cancel().Replies, "A")
		select {
		case <-stopped:
		case <-time.After(10 * time.Second):
			r.Error("the stop goes on without any call")
		}
	})
}

// startSmallServer returns the URL of a server that has room for a connection, and none for a stream.
func startSmallServer(t *testing.T) string {
	port, err := server.Listen("127.0.0.1:0")
	must(t, err)
	s := httpserver.New(func(http.ResponseWriter, *http.Request) { t.Error("there was room") }, diagnostics.New(t.Output()))
	s.TakeRPC()
	callers := admission.NewTable(100, budget.New(200<<10), patience)
	go func() { _ = s.Serve(httpserver.Listen(s.Running, port, callers)) }()
	t.Cleanup(s.CutOff)
	return "http://" + port.Addr().String()
}

func TestACallThatFindsNoRoomIsUnavailable(t *testing.T) {
	t.Parallel()
	for _, d := range []dialect{grpcGo, connectJSON} {
		got := d.dial(t, startSmallServer(t))(t.Context(), bidiStream, "a")
		equal(t, d.name, got, result{Code: codes.Unavailable, Message: admission.NoRoomMessage, Delay: time.Second})
	}
}
