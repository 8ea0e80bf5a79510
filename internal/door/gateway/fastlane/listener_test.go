//go:build unix

package fastlane

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/noren/noren/internal/upstream/peertest"
)

func certificates() (server, client *tls.Config) {
	sample := httptest.NewTLSServer(nil)
	defer sample.Close()
	roots := sample.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	return &tls.Config{Certificates: sample.TLS.Certificates}, &tls.Config{RootCAs: roots, ServerName: "example.com"}
}

func TestAHeadMustArriveInTime(t *testing.T) {
	secure, _ := certificates()
	for name, test := range map[string]struct {
		text string
		tls  *tls.Config
	}{
		"nothing":                {},
		"half a head":            {text: "GET / HTTP/1.1\r\n"},
		"half a second head":     {text: get + "GET / HTTP/1.1\r\n"},
		"half a head handed off": {text: "GET / HTTP/1.1\n"},
		"half a handshake":       {text: "\x16\x03\x01", tls: secure},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lane := startLane(t, Options{HeaderTimeout: soon, TLS: test.tls}, nil)
			began := time.Now()
			peertest.Dial(t, lane).Send(test.text).AwaitEnd()
			expectNoSooner(t, began, soon)
		})
	}
}

func TestTheHeadsDeadlineEndsWithTheHead(t *testing.T) {
	t.Parallel()
	lane := startLane(t, Options{HeaderTimeout: 5 * soon}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	idle := peertest.Dial(t, lane).Send(get).ExpectBody("fast")
	uploading := peertest.Dial(t, lane).Send("POST / HTTP/1.1\nHost: a\nContent-Length: 4\n\nla")
	peertest.Dial(t, lane).AwaitEnd() // the time for a head has now passed
	idle.Send(get).ExpectBody("fast")
	uploading.Send("te").ExpectBody("late")
}

func TestAPortThatFailsIsReportedAndTriedAgain(t *testing.T) {
	t.Parallel()
	failures := make(chan error, 1)
	lane := startLane(t, Options{OnAcceptError: func(err error) {
		select {
		case failures <- err:
		default:
		}
	}}, nil)
	port := lane.Listener.(*net.TCPListener)
	peertest.Must(t, port.SetDeadline(time.Unix(1, 0)))
	_ = receive(t, failures)
	peertest.Must(t, port.SetDeadline(time.Time{}))
	peertest.Dial(t, lane).Send(get).ExpectBody("fast")
}

func TestAnIdleConnectionIsClosed(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: it waits out a header timeout and an idle timeout on real sockets")
	}
	for name, handle := range map[string]func(*Exchange){
		"after a quick request": answerFast,
		"after a watched one":   func(x *Exchange) { x.Context(); answerFast(x) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lane := startLane(t, Options{HeaderTimeout: 5 * soon, IdleTimeout: 7 * soon, Handle: handle}, nil)
			began := time.Now()
			if rest := peertest.Dial(t, lane).Send(get).ExpectBody("fast").AwaitEnd(); rest != "" {
				t.Errorf("got %q before the close", rest)
			}
			expectNoSooner(t, began, 7*soon)
		})
	}
}

func TestAConnectionLetsGoOfALargeRequestsBuffer(t *testing.T) {
	for name, meanwhile := range map[string]func(*peertest.Peer){
		"while idle":              func(*peertest.Peer) {},
		"while it has small ones": func(caller *peertest.Peer) { caller.Send(get).ExpectBody("fast") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bodies := make(chan weak.Pointer[byte], 1)
			lane := startLane(t, Options{Handle: func(x *Exchange) {
				answerFast(x)
				if len(x.Body) > 0 {
					bodies <- weak.Make(&x.Body[0])
				}
			}}, nil)
			caller := peertest.Dial(t, lane).Send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 60000\r\n\r\n" + strings.Repeat("x", 60_000)).ExpectBody("fast")
			body := receive(t, bodies)
			ticks := time.Tick(soon / 4)
			deadline := time.Now().Add(peertest.Patience / 2)
			for body.Value() != nil {
				meanwhile(caller)
				if now := <-ticks; now.After(deadline) {
					t.Fatal("the buffer is still held")
				}
				runtime.GC()
			}
			caller.Send(get).ExpectBody("fast")
		})
	}
}

func TestACallerThatStopsReadingIsDropped(t *testing.T) {
	t.Parallel()
	left := make(chan bool, 1)
	lane := startLane(t, Options{Callers: newTable(soon), Handle: func(x *Exchange) {
		piece := make([]byte, 64<<10)
		for !x.CallerLeft() {
			x.writeBody(piece)
			x.Flush()
		}
		left <- true
	}}, nil)
	began := time.Now()
	peertest.Dial(t, lane).Send(get)
	receive(t, left)
	expectNoSooner(t, began, soon)
}

func TestAPanicEndsOnlyItsConnection(t *testing.T) {
	t.Parallel()
	faults := make(chan any, 1)
	lane := startLane(t, Options{OnPanic: func(fault any) { faults <- fault }, Handle: func(x *Exchange) {
		answerFast(x)
		if x.Target == "/fault" {
			x.Context()
			panic("the fault")
		}
	}}, nil)
	bystander := peertest.Dial(t, lane).Send(get).ExpectBody("fast")
	if rest := peertest.Dial(t, lane).Send(strings.Replace(get, "/", "/fault", 1)).AwaitEnd(); rest != "" {
		t.Errorf("the caller got %q", rest)
	}
	if fault := receive(t, faults); fault != "the fault" {
		t.Errorf("reported %v", fault)
	}
	bystander.Send(get).ExpectBody("fast")
}

func TestAHandedConnectionKeepsItsTLSStateAndCanBeHalfClosed(t *testing.T) {
	server, client := certificates()
	for serverName, secure := range map[string]*tls.Config{"none": nil, client.ServerName: server} {
		t.Run(serverName, func(t *testing.T) {
			t.Parallel()
			heard := make(chan string, 1)
			lane := startLane(t, Options{TLS: secure}, func(w http.ResponseWriter, r *http.Request) {
				conn, buffer, _ := http.NewResponseController(w).Hijack()
				defer conn.Close()
				name := "none"
				if r.TLS != nil {
					name = r.TLS.ServerName
				}
				_, _ = io.WriteString(conn, name)
				_ = conn.(interface{ CloseWrite() error }).CloseWrite()
				line, _ := buffer.ReadString('\n')
				heard <- line
			})
			caller := peertest.Dial(t, lane)
			if secure != nil {
				caller = peertest.New(t, tls.Client(caller, client))
			}
			if got := caller.Send(get + "GET / HTTP/1.1\nHost: a\n\nearly ").ExpectBody("fast").AwaitEnd(); got != serverName {
				t.Errorf("the server's name is %q", got)
			}
			caller.Send("and late\n")
			if receive(t, heard) != "early and late\n" {
				t.Error("bytes were lost")
			}
		})
	}
}

// A reset would destroy what the system has yet to send of the response.
func TestACloseIsNoResetThoughRequestsAreUnread(t *testing.T) {
	for name, request := range map[string]string{
		"in the lane": "GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n",
		"handed off":  "GET / HTTP/1.1\nHost: a\nConnection: close\n\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			arrived := make(chan struct{})
			followed := make(chan struct{})
			hold := func() {
				close(arrived)
				<-followed
			}
			lane := startLane(t, Options{Handle: func(x *Exchange) { hold(); answerFast(x) }}, func(http.ResponseWriter, *http.Request) { hold() })
			caller := peertest.Dial(t, lane).Send(request)
			receive(t, arrived)
			caller.Send(get)
			close(followed)
			if got := caller.AwaitEnd(); strings.Count(got, "200 OK") != 1 {
				t.Errorf("got %q", got)
			}
		})
	}
}
