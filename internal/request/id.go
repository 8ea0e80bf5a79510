package request

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strings"
)

// IDHeader holds the name that a request has in the logs of all who handle it.
const IDHeader = "X-Request-Id"

const (
	maxIDBytes = 128

	// idPunctuation covers UUIDs, base64 and the ids of common frameworks. None of it
	// needs an escape in JSON or HTML.
	idPunctuation = "-_.:/+=@|"
)

// GivenID returns the id that a request came with, or "" unless it has exactly one that
// is well-formed.
func GivenID(header Header) string {
	lines := header.Values(IDHeader)
	if len(lines) != 1 || len(lines[0]) > maxIDBytes || strings.ContainsFunc(lines[0], isForeignToID) {
		return ""
	}
	return lines[0]
}

func isForeignToID(c rune) bool {
	isLetter := ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z')
	isDigit := '0' <= c && c <= '9'
	return !isLetter && !isDigit && !strings.ContainsRune(idPunctuation, c)
}

// AppendNewID adds a random UUID to dst. An id is no secret, so it comes from the
// runtime's generator, which takes no lock and makes no system call.
func AppendNewID(dst []byte) []byte {
	var id [16]byte
	binary.LittleEndian.PutUint64(id[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	id[6] = id[6]&0x0f | 0x40 // version 4
	id[8] = id[8]&0x3f | 0x80 // the variant of RFC 9562

	dst = hex.AppendEncode(dst, id[:4])
	for _, group := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		dst = append(dst, '-')
		dst = hex.AppendEncode(dst, group)
	}
	return dst
}

// IsIDHeader reports whether an API may take the header with this canonical name for
// [IDHeader].
func IsIDHeader(name string) bool {
	if len(name) != len(IDHeader) {
		return false
	}
	return name == IDHeader || (strings.Contains(name, "_") && Hyphenated(name) == IDHeader)
}
