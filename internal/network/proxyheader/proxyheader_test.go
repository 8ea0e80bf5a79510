package proxyheader_test

import (
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/noren/noren/internal/network/proxyheader"
)

const (
	v2Signature = "\r\n\r\n\x00\r\nQUIT\n"
	v1Header    = "PROXY TCP4 192.0.2.1 192.0.2.200 4000 443\r\n"
	ports       = "\x0f\xa0\x01\xbb"
	ipv4Block   = "\xc0\x00\x02\x01\xc0\x00\x02\xc8" + ports
)

func v2(command, family byte, block string) string {
	prefix := append([]byte(v2Signature), command, family)
	return string(binary.BigEndian.AppendUint16(prefix, uint16(len(block)))) + block
}

// sourcesByHeader has "" for a header that names nobody.
func sourcesByHeader() map[string]string {
	ipv6 := string(netip.MustParseAddr("2001:db8::1").AsSlice())
	longest := strings.Repeat("ffff:", 7) + "ffff"
	return map[string]string{
		v1Header: "192.0.2.1:4000",
		"PROXY TCP4 192.0.2.10 192.0.2.200 4000 443\r\n":  "192.0.2.10:4000",
		"PROXY TCP6 2001:db8::1 2001:db8::2 4000 443\r\n": "[2001:db8::1]:4000",
		"PROXY UNKNOWN\r\n": "",
		"PROXY UNKNOWN " + longest + " " + longest + " 65535 65535\r\n": "",

		v2(0x21, 0x11, ipv4Block):                        "192.0.2.1:4000",
		v2(0x21, 0x11, ipv4Block+"\xea\x00\x05\x01vpce"): "192.0.2.1:4000",
		v2(0x21, 0x21, ipv6+ipv6+ports):                  "[2001:db8::1]:4000",
		v2(0x20, 0x00, ""):                               "",
		v2(0x20, 0x11, ipv4Block):                        "",
		v2(0x21, 0x00, "\x04\x00\x01\x00"):               "",
		v2(0x21, 0x31, strings.Repeat("\x00", 216)):      "",
	}
}

func TestOneHeaderIsReadAndNothingBeyondIt(t *testing.T) {
	for header, want := range sourcesByHeader() {
		for _, pace := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, func(r io.Reader) io.Reader { return r }} {
			conn := strings.NewReader(header + v1Header)
			source, err := proxyheader.Read(pace(conn))
			isAsWanted := source.String() == want || want == "" && !source.IsValid()
			if err != nil || !isAsWanted || conn.Len() != len(v1Header) {
				t.Errorf("%q: got %v, %v, with %d bytes left", header, source, err, conn.Len())
			}
		}
	}
}

func TestABadHeaderGetsAnErrorThatNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "sent nothing",
		"G":                                 "does not begin with a PROXY header",
		"POST / HTTP/1.1\r\n":               "does not begin with a PROXY header",
		"\x16\x03\x01\x02\x00":              "does not begin with a PROXY header",
		v1Header[:20]:                       "incomplete",
		v2(0x21, 0x11, ipv4Block)[:20]:      "incomplete",
		"PROXY " + strings.Repeat("x", 200): "107 bytes",

		"PROXY TCP4 example.com 192.0.2.2 1 2\r\n":   "invalid address",
		"PROXY TCP4 192.0.2.1 192.0.2.2 1 70000\r\n": "invalid port",
		"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\n":       "must end with",
		v2(0x31, 0x11, ipv4Block):                    "version and command",
		v2(0x21, 0x11, "short"):                      "invalid length",
		v2(0x21, 0x11, strings.Repeat("x", 5000)):    "has 5000 bytes",
	} {
		if source, err := proxyheader.Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) || source.IsValid() {
			t.Errorf("%.60q: got %v, %v; want %q", text, source, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for header := range sourcesByHeader() {
		f.Add(header + "GET /")
	}
	f.Fuzz(func(t *testing.T, text string) {
		whole, pieces := strings.NewReader(text), strings.NewReader(text)
		source, err := proxyheader.Read(whole)
		again, errAgain := proxyheader.Read(iotest.OneByteReader(pieces))
		if source != again || (err == nil) != (errAgain == nil) || err == nil && whole.Len() != pieces.Len() {
			t.Errorf("at once: %v, %v; byte by byte: %v, %v", source, err, again, errAgain)
		}
		if errors.Is(err, proxyheader.ErrSilent) != (text == "") {
			t.Errorf("got %v", err)
		}
	})
}
