package test

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"
)

// A message is a request or a response as it arrived.
type message struct {
	Head    []string // its lines
	Body    string
	Trailer http.Header
	Broken  bool
}

// A tap reads messages, and keeps their bytes, which net/http would tidy.
type tap struct {
	*bufio.Reader
	read bytes.Buffer
}

func newTap(r io.Reader) *tap {
	t := &tap{}
	t.Reader = bufio.NewReader(io.TeeReader(r, &t.read))
	return t
}

// take returns what has been consumed since it was last called.
func (t *tap) take() string { return string(t.read.Next(t.read.Len() - t.Buffered())) }

func (t *tap) head() []string { return strings.Split(strings.TrimSuffix(t.take(), "\r\n\r\n"), "\r\n") }

// A trickle is a text that net/http reads bytewise, so as to learn how much of
// it a message needs.
type trickle struct {
	*tap
	starved bool // more was asked for than there is
}

func newTrickle(text string) *trickle {
	t := &trickle{}
	t.tap = newTap(io.MultiReader(iotest.OneByteReader(strings.NewReader(text)), readerFunc(func([]byte) (int, error) {
		t.starved = true
		return 0, io.EOF
	})))
	return t
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// A turn is a request that is due an answer.
type turn struct {
	text string
	*http.Request
}

// turnsOf divides a connection into requests, and a rest that is malformed or
// stops within a head. This tells a caller when it may close, without a timeout.
func turnsOf(text string) (turns []turn, rest string) {
	for in, afterPost := newTrickle(text), false; ; {
		// net/http closes in silence on less than four bytes, unless they are the
		// first that it sees of a connection, as they are after a hand-off.
		start, err := in.Peek(4)
		if err != nil {
			return turns, ""
		}
		if afterPost {
			_, _ = in.Discard(len(start) - len(bytes.TrimLeft(start, "\r\n")))
		}
		r, err := http.ReadRequest(in.Reader)
		// Whether net/http or the gateway refuses such a head depends on how much was read ahead.
		if size := in.read.Len(); size > 67<<10 && size < 73<<10 {
			return turns, ""
		}
		if err != nil {
			return turns, text
		}
		if r.Method == "PRI" { // the gateway waits for the rest of the preface of HTTP/2
			return turns, ""
		}
		// Such a path may go up in absolute form, where the host must suit a URL.
		if _, err := url.Parse("http://" + r.Host); err != nil && strings.HasPrefix(r.URL.Path, "//") {
			return turns, ""
		}
		// A body that stops short races the hang-up against the upstream.
		if _, err = io.Copy(io.Discard, r.Body); in.starved || err == nil && in.Buffered() > 0 {
			return turns, ""
		}
		if err != nil {
			return append(turns, turn{text, r}), ""
		}
		sent := in.take()
		turns = append(turns, turn{sent, r})
		text = text[len(sent):]
		afterPost = r.Method == http.MethodPost
		if r.Header["Upgrade"] != nil { // what follows may be a tunnel's
			return turns, ""
		}
	}
}

// A cutter writes in pieces.
type cutter struct {
	cuts      []int
	near, far net.Conn // the two ends of one connection
}

func newCutter(tb testing.TB) cutter {
	port := openPort(tb)
	near := connect(tb, port.Addr().String())
	far, err := port.Accept()
	must(tb, err)
	tb.Cleanup(func() { _ = far.Close() })
	return cutter{near: near, far: far}
}

// write sends a byte to itself between two pieces. By the time that the poller
// has delivered it, the reader has most likely been given the first piece alone.
func (c cutter) write(to net.Conn, text string) {
	for _, cut := range c.cuts {
		if cut >= len(text) {
			break
		}
		_, _ = io.WriteString(to, text[:cut]) // the reader may have had enough
		text = text[cut:]
		go func() { _, _ = c.near.Write([]byte{0}) }()
		_, _ = c.far.Read([]byte{0})
	}
	_, _ = io.WriteString(to, text)
}

// call holds a scenario's connection, and returns the responses to each request.
// What follows the last of them is one more, whatever it is.
func call(t *testing.T, address string, s scenario, pieces cutter) (answers [][]message) {
	conn := connect(t, address)
	var writing sync.WaitGroup
	defer writing.Wait()
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	in := newTap(readerFunc(func(p []byte) (int, error) {
		n, err := conn.Read(p)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("the gateway hangs after %v", answers)
		}
		if err != nil {
			err = io.EOF // a close is a reset if it finds requests unread
		}
		return n, err
	}))
	send := func(text string) {
		writing.Wait()
		writing.Go(func() { pieces.write(conn, text) })
	}

	turns, rest := turnsOf(s.requests)
	if s.pipelined {
		var all strings.Builder
		for _, turn := range turns {
			all.WriteString(turn.text)
		}
		send(all.String() + rest)
	}
	for _, turn := range turns {
		if !s.pipelined {
			send(turn.text)
		}
		answer, last := readAnswer(in, turn.Request)
		answers = append(answers, answer)
		if last {
			rest = ""
			break
		}
	}
	if !s.pipelined {
		send(rest)
	}
	writing.Wait()
	_ = conn.CloseWrite()
	_, _ = io.Copy(io.Discard, in)
	if text := in.take(); text != "" {
		answers = append(answers, []message{{Body: text}})
	}
	return answers
}

// readAnswer reads a final response and those before it, and reports whether the
// connection is to end there.
func readAnswer(in *tap, to *http.Request) (answer []message, last bool) {
	for {
		r, err := http.ReadResponse(in.Reader, to)
		m := message{Head: in.head()}
		var body []byte
		if err == nil {
			body, err = io.ReadAll(r.Body)
			_ = r.Body.Close()
			in.take()
		}
		// net/http drops what it has not flushed of a response that breaks off. Without
		// a length, which is only for HTTP/1.0, a caller cannot tell whether one has.
		if err != nil || r.ContentLength < 0 && !r.ProtoAtLeast(1, 1) {
			return append(answer, message{Broken: true}), true
		}
		m.Body, m.Trailer = string(body), r.Trailer
		// Beside the upstream's 100, net/http may send its own.
		if r.StatusCode != http.StatusContinue || to.Header["Expect"] == nil {
			answer = append(answer, m)
		}
		if isFinal(r) {
			return answer, r.Close
		}
	}
}

func isFinal(r *http.Response) bool { return r.StatusCode/100 != 1 || r.StatusCode == 101 }

// An actor is an upstream that answers with the bytes that it is told to.
type actor struct {
	mu        sync.Mutex
	responses []string
	pieces    cutter
	leftovers bool // whether to send what follows a response's end
	received  []message

	spoilt sync.WaitGroup // connections with leftovers that the gateway has yet to close
}

func (a *actor) prepare(s scenario, pieces cutter, leftovers bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.responses = s.responses
	a.pieces = pieces
	a.leftovers = leftovers
	a.received = nil
}

func (a *actor) takeReceived() []message {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.received
}

func (a *actor) serve(conn net.Conn) {
	for in := newTap(conn); ; {
		r, err := http.ReadRequest(in.Reader)
		if err != nil {
			return // if it was malformed, the caller's 502 shows it
		}
		m := message{Head: in.head()}
		if r.Header["Expect"] != nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 100 Continue\r\n\r\n")
		}
		body, err := io.ReadAll(r.Body)
		in.take()
		if err != nil {
			return
		}
		m.Body, m.Trailer = string(body), r.Trailer

		a.mu.Lock()
		text := a.responses[len(a.received)%len(a.responses)]
		a.received = append(a.received, m)
		// Leftovers race net/http's next request, which only a large upload lets follow.
		a.leftovers = a.leftovers && len(body) <= 64<<10
		pieces, leftovers := a.pieces, a.leftovers
		a.mu.Unlock()

		response, leftover, closes := divideResponse(text, r)
		if leftover != "" && leftovers && len(text) < 4<<10 { // so that one read finds them
			a.spoilt.Add(1)
			defer a.spoilt.Done()
			_, _ = io.WriteString(conn, text)
			_, _ = in.Peek(1)
			return
		}
		pieces.write(conn, response)
		if closes {
			return
		}
	}
}

// divideResponse finds where a response ends. The upstream closes only where the
// gateway must expect it, since any other close would race the next request.
func divideResponse(text string, to *http.Request) (response, leftover string, closes bool) {
	for in := newTrickle(text); ; {
		r, err := http.ReadResponse(in.Reader, to)
		if err == nil {
			_, err = io.Copy(io.Discard, r.Body)
			_ = r.Body.Close()
		}
		switch {
		case err != nil || in.starved:
			return text, "", true
		case in.Buffered() > 0: // net/http looks for a trailer's end beyond it
			return divideResponse(plainOK, to)
		case isFinal(r):
			response = in.take()
			if r.Close || r.StatusCode < http.StatusOK {
				return response, "", true
			}
			return response, text[len(response):], false
		}
	}
}
