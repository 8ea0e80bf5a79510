package body_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/noren/noren/internal/body"
)

type memory struct{ size, held int64 }

func (m *memory) Hold(bytes int64) bool {
	if m.held+bytes > m.size {
		return false
	}
	m.held += bytes
	return true
}

func (m *memory) Release(bytes int64) { m.held -= bytes }

func compress(encoding, text string) string {
	var compressed bytes.Buffer
	var encoder io.WriteCloser = gzip.NewWriter(&compressed)
	if encoding == "deflate" {
		encoder = zlib.NewWriter(&compressed)
	}
	_, _ = io.WriteString(encoder, text)
	_ = encoder.Close()
	return compressed.String()
}

// expectForwarded checks that the buffer hands over all that was sent, and all its memory.
func expectForwarded(t *testing.T, b *body.Buffer, m *memory, sent string) {
	t.Helper()
	if got, err := io.ReadAll(b.Reader()); err != nil || string(got) != sent {
		t.Errorf("%d of %d bytes were forwarded: %v", len(got), len(sent), err)
	}
	b.Release()
	b.Release()
	if m.held != 0 {
		t.Errorf("%d bytes are still held", m.held)
	}
}

func TestABodyIsForwardedWholeHoweverMuchWasRead(t *testing.T) {
	const maxBytes = 300_000
	for _, c := range []struct {
		size, memory int64
		want         error
	}{
		{size: 1, memory: 1 << 20},
		{size: 16<<10 + 64, memory: 1 << 20},
		{size: maxBytes, memory: maxBytes + 64},
		{size: maxBytes + 1, memory: 1 << 20, want: body.ErrTooLarge},
		{size: 2 * maxBytes, memory: 1 << 20, want: body.ErrTooLarge},
		{size: maxBytes, memory: maxBytes - 1, want: body.ErrNoMemory},
		{size: 1, memory: 0, want: body.ErrNoMemory},
	} {
		sent := strings.Repeat("0123456", int(c.size))[:c.size]
		for _, length := range []int64{c.size, -1} {
			m := &memory{size: c.memory}
			var b body.Buffer
			b.Expect(iotest.HalfReader(strings.NewReader(sent)), length, m)
			if plain, err := b.Plain(nil, maxBytes); !errors.Is(err, c.want) || (err == nil && string(plain) != sent) {
				t.Errorf("%+v of length %d: got %d bytes, %v", c, length, len(plain), err)
			}
			expectForwarded(t, &b, m, sent)
		}
	}
}

func TestABodyThatFailsIsNeverForwardedAsWhole(t *testing.T) {
	for cause, want := range map[error]error{io.ErrUnexpectedEOF: body.ErrCutOff, os.ErrDeadlineExceeded: body.ErrStalled} {
		m := &memory{size: 1 << 20} // far less than is announced
		var b body.Buffer
		b.Expect(io.MultiReader(strings.NewReader("start"), iotest.ErrReader(cause)), body.DefaultMaxBytes, m)
		if _, err := b.Plain(nil, body.DefaultMaxBytes); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		if got, err := io.ReadAll(b.Reader()); string(got) != "start" || !errors.Is(err, cause) || m.held != 0 {
			t.Errorf("forwarded %q, %v, with %d bytes held", got, err, m.held)
		}
	}
}

func TestContentEncodings(t *testing.T) {
	const text = "email=a"
	gzipped, deflated := compress("gzip", text), compress("deflate", text)
	for _, c := range []struct{ encoding, sent, problem string }{
		{"identity", text, ""},
		{" GZip", gzipped, ""},
		{"x-gzip", gzipped, ""},
		{"deflate", deflated, ""},
		{"gzip", text, "not compressed as"},
		{"gzip", gzipped[:len(gzipped)-1], "not compressed as"},
		{"gzip", gzipped + gzipped, "not compressed as"},
		{"deflate", deflated + "&email=b", "not compressed as"},
		{"gzip", compress("gzip", strings.Repeat("0", 100_000)), "too large"},
		{"gzip, gzip", compress("gzip", gzipped), "cannot be read"},
		{"br", text, "cannot be read"},
	} {
		m := &memory{size: 2000}
		var b body.Buffer
		b.Wrap([]byte(c.sent), m)
		plain, err := b.Plain([]string{c.encoding}, 1000)
		if c.problem == "" && (err != nil || string(plain) != text) {
			t.Errorf("%s: got %q, %v", c.encoding, plain, err)
		}
		if c.problem != "" && (err == nil || !strings.Contains(err.Error(), c.problem)) {
			t.Errorf("%s %q: got %v, want %s", c.encoding, c.sent, err, c.problem)
		}
		expectForwarded(t, &b, m, c.sent)
	}
}

func TestAnEditKeepsTheEncoding(t *testing.T) {
	for _, encoding := range []string{"gzip", "deflate"} {
		m := &memory{size: 1 << 20}
		var edited, received body.Buffer
		edited.Wrap([]byte(compress(encoding, "before")), m)
		_, _ = edited.Plain([]string{encoding}, 1000)
		edited.Replace([]byte("after"))
		received.Wrap(edited.Bytes(), m)
		if plain, err := received.Plain([]string{encoding}, 1000); string(plain) != "after" {
			t.Errorf("%s: got %q, %v", encoding, plain, err)
		}
	}
}

func FuzzACompressedBodyStaysWithinItsBounds(f *testing.F) {
	f.Add(compress("gzip", `{"email":"a"}`), "gzip")
	f.Add(compress("deflate", strings.Repeat("a", 5000)), "deflate")
	f.Fuzz(func(t *testing.T, sent, encoding string) {
		const maxBytes = 1000
		m := &memory{size: 2 * (maxBytes + 64)}
		var b body.Buffer
		b.Expect(strings.NewReader(sent), -1, m)
		if plain, err := b.Plain([]string{encoding}, maxBytes); len(plain) > maxBytes || errors.Is(err, body.ErrNoMemory) {
			t.Errorf("got %d bytes, %v", len(plain), err)
		}
		expectForwarded(t, &b, m, sent)
	})
}
