package block

import (
	"encoding/base64"
	"strings"

	"github.com/noren/noren/internal/identity"
)

// DigestOf returns the digest under which a key or a token is blocked.
//
// Whoever holds a JWT can respell it so that it still verifies: base64 has spare bits, and
// an ECDSA signature has a twin. So its digest is of its header and payload, in one spelling.
func DigestOf(secret string) identity.Digest {
	if !identity.LooksLikeJWT(secret) {
		return identity.DigestOf(secret)
	}
	parts := strings.Split(secret, ".")
	return identity.DigestOf(canonicalBase64(parts[0]) + "." + canonicalBase64(parts[1]))
}

func canonicalBase64(text string) string {
	decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return text
	}
	return base64.RawURLEncoding.EncodeToString(decoded)
}
