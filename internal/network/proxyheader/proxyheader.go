// Package proxyheader reads the header of the PROXY protocol, in which a TCP load
// balancer names the caller of a connection.
package proxyheader

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"

	"github.com/pires/go-proxyproto"
)

// ErrSilent means that a connection ended or timed out before its first byte.
var ErrSilent = errors.New("the connection sent nothing")

var errMissing = errors.New("the connection does not begin with a PROXY header")

const (
	shortestBytes  = len("PROXY UNKNOWN\r\n")
	longestV1Bytes = 107

	// Version 2 begins with its signature and these fields.
	v2CommandAt   = 12
	v2FamilyAt    = 13
	v2LengthAt    = 14
	v2PrefixBytes = 16
)

// Read reads one header of either version, and not a byte beyond it. The address is the
// zero value if the header names no IP caller, as in a balancer's own health check.
func Read(conn io.Reader) (source netip.AddrPort, err error) {
	raw, err := readWhole(conn)
	if err != nil {
		return source, err
	}
	if namesNoFamily(raw) {
		return source, nil
	}
	// The library wants a line of version 1 in a single read, so its buffer holds it all.
	header, err := proxyproto.Read(bufio.NewReaderSize(bytes.NewReader(raw), len(raw)))
	if err != nil {
		return source, err
	}
	if tcp, _, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		return tcp.AddrPort(), nil
	}
	return source, nil
}

// namesNoFamily finds version 2's PROXY command without addresses. The protocol lets a
// receiver accept it, which the library does not.
func namesNoFamily(raw []byte) bool {
	return bytes.HasPrefix(raw, proxyproto.SIGV2) &&
		raw[v2CommandAt] == byte(proxyproto.PROXY) &&
		raw[v2FamilyAt] == byte(proxyproto.UNSPEC)
}

// readWhole returns the header's bytes. It buffers nothing, because what follows is
// read straight from the socket.
func readWhole(conn io.Reader) ([]byte, error) {
	raw := make([]byte, 0, longestV1Bytes+1)
	for {
		missing, err := bytesMissing(raw)
		if missing == 0 || err != nil {
			return raw, err
		}
		had := len(raw)
		raw = append(raw, make([]byte, missing)...)
		n, err := io.ReadAtLeast(conn, raw[had:], 1)
		raw = raw[:had+n]
		switch {
		case len(raw) == 0:
			return nil, ErrSilent
		case err != nil:
			return nil, fmt.Errorf("the PROXY header is incomplete: %w", err)
		}
	}
}

// bytesMissing returns how many more bytes a header that begins with raw has at least.
func bytesMissing(raw []byte) (int, error) {
	isV1 := mayBeginWith(raw, proxyproto.SIGV1)
	isV2 := mayBeginWith(raw, proxyproto.SIGV2)
	switch {
	case !isV1 && !isV2:
		return 0, errMissing
	case len(raw) < shortestBytes:
		return shortestBytes - len(raw), nil
	case isV1:
		return bytesMissingInV1(raw)
	default:
		return bytesMissingInV2(raw)
	}
}

func mayBeginWith(raw, signature []byte) bool {
	return bytes.HasPrefix(raw, signature) || bytes.HasPrefix(signature, raw)
}

func bytesMissingInV1(raw []byte) (int, error) {
	switch {
	case bytes.ContainsRune(raw, '\n'):
		return 0, nil
	case len(raw) >= longestV1Bytes:
		return 0, proxyproto.ErrVersion1HeaderTooLong
	case bytes.HasSuffix(raw, []byte("\r")):
		return len("\n"), nil
	default:
		return len("\r\n"), nil
	}
}

func bytesMissingInV2(raw []byte) (int, error) {
	if len(raw) < v2PrefixBytes {
		return v2PrefixBytes - len(raw), nil
	}
	length := binary.BigEndian.Uint16(raw[v2LengthAt:])
	if length > proxyproto.MaxV2HeaderSize {
		return 0, fmt.Errorf("the PROXY header has %d bytes, and at most %d are read", length, proxyproto.MaxV2HeaderSize)
	}
	return v2PrefixBytes + int(length) - len(raw), nil
}

// Begins reports whether a connection's first five bytes or more look like a header's.
func Begins(first []byte) bool {
	const minBytes = 5
	if len(first) < minBytes {
		return false
	}
	return mayBeginWith(first, []byte("PROXY ")) || mayBeginWith(first, proxyproto.SIGV2)
}
