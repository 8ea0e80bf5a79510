package bench

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

var roundLength = flag.Duration("round", time.Second, "the length of a gateway's round, in whole seconds")

// A load is what one wrk sends.
type load struct {
	connections int
	prefix      string // of its keys, which are numbered from 1
	keys        int
	bodyBytes   int  // makes it a POST
	pauseMillis int  // before each request
	yields      bool // to all else on its core, whose wait for a time slice would be taken for the gateway's
}

// A tally is what wrk saw.
type tally struct {
	requests, failures int // a failure has a status of 400 or more
	p99, elapsed       time.Duration
}

func (t tally) failedShare() float64 { return float64(t.failures) / float64(t.requests) }

// begin sends l to g for one round.
func (l load) begin(b *testing.B, g *gateway) (wait func() tally) {
	args := []string{"wrk", "--threads=1", "--connections=" + strconv.Itoa(l.connections),
		"--duration=" + strconv.Itoa(int(roundLength.Seconds())), "--timeout=10", "--script=testdata/load.lua", "http://" + g.address + "/orders",
		"--", l.prefix, strconv.Itoa(l.keys), strconv.Itoa(l.bodyBytes), strconv.Itoa(l.pauseMillis)}
	if l.yields {
		args = append([]string{"chrt", "--idle", "0"}, args...)
	}
	var output strings.Builder
	wrk := loadCore.command(b, args...)
	wrk.Stdout, wrk.Stderr = &output, &output
	if err := wrk.Start(); err != nil {
		b.Fatal(err)
	}
	return func() (t tally) {
		var socketErrors int
		err := wrk.Wait()
		if err == nil {
			_, result, _ := strings.Cut(output.String(), "\nresult ")
			_, err = fmt.Sscan(result, &t.requests, &t.failures, &socketErrors, &t.p99, &t.elapsed)
		}
		if err != nil || socketErrors > 0 || t.requests == 0 {
			b.Fatalf("wrk failed against %s (%v):\n%s", g.name, err, &output)
		}
		t.p99, t.elapsed = t.p99*time.Microsecond, t.elapsed*time.Microsecond
		return t
	}
}

// A caller is one keep-alive connection.
type caller struct{ *net.TCPConn }

func dial(b *testing.B, address string) (caller, error) {
	connection, err := new(net.Dialer).DialContext(b.Context(), "tcp", address)
	if err != nil {
		return caller{}, err
	}
	c := caller{connection.(*net.TCPConn)}
	return c, c.SetLinger(0) // thousands in TIME_WAIT would use up the ports
}

// get makes a request, which must leave the connection open.
func (c caller) get(key string) (status int, err error) {
	_ = c.SetDeadline(time.Now().Add(10 * time.Second))
	if _, err := fmt.Fprintf(c, "GET /orders HTTP/1.1\r\nHost: %s\r\nX-API-Key: %s\r\n\r\n", c.RemoteAddr(), key); err != nil {
		return 0, err
	}
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.Close {
		return 0, errors.New("the connection is not kept alive")
	}
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}

func isListening(b *testing.B, address string) bool {
	c, err := dial(b, address)
	return err == nil && c.Close() == nil
}

// status returns the status of one request, or 0 if it fails.
func status(b *testing.B, address, key string) int {
	c, err := dial(b, address)
	if err != nil {
		return 0
	}
	defer c.Close()
	code, _ := c.get(key)
	return code
}

// mustPass fails unless every request of a round passed.
func mustPass(b *testing.B, g *gateway, t tally) {
	if t.failures > 0 {
		b.Fatalf("%s failed or refused %d of %d requests", g.name, t.failures, t.requests)
	}
}

// mustRefuse fails unless g answers a burst from key with 429, as wrk cannot tell that from an error.
func mustRefuse(b *testing.B, g *gateway, key string) {
	code := http.StatusOK
	for tries := 0; code == http.StatusOK && tries < 1000; tries++ {
		code = status(b, g.address, key)
	}
	if code != http.StatusTooManyRequests {
		b.Fatalf("%s answers %d, not 429 on a connection that stays open", g.name, code)
	}
}
