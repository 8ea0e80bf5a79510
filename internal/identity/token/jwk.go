package token

import (
	"bytes"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
)

// minRSABits is the size below which crypto/rsa verifies nothing.
const minRSABits = 1024

// A publishedKey is the part of a JWK that verifies a signature. It leaves out
// certificates and their thumbprints, which issuers often encode wrongly and on
// which no trust rests here.
type publishedKey struct {
	ID        string `json:"kid,omitempty"`
	Type      string `json:"kty"`
	Use       string `json:"use,omitempty"`
	Algorithm string `json:"alg,omitempty"`
	Curve     string `json:"crv,omitempty"`
	N         string `json:"n,omitempty"`
	E         string `json:"e,omitempty"`
	X         string `json:"x,omitempty"`
	Y         string `json:"y,omitempty"`
}

// coordinateBytes is the length of x and y on each elliptic curve.
var coordinateBytes = map[string]int{"P-256": 32, "P-384": 48, "P-521": 66}

func (p publishedKey) hasSupportedType() bool {
	switch p.Type {
	case "RSA":
		return true
	case "EC":
		return coordinateBytes[p.Curve] > 0
	case "OKP":
		return p.Curve == "Ed25519"
	default:
		return false
	}
}

// parse returns the key in the JOSE library's form. Its errors continue the phrase "the key ...".
func (p publishedKey) parse() (key jose.JSONWebKey, err error) {
	if !p.hasSupportedType() {
		return key, errors.New("is not a public key of RSA, P-256, P-384, P-521 or Ed25519")
	}
	if p.Algorithm != "" && !slices.Contains(publicKeyAlgorithms, jose.SignatureAlgorithm(p.Algorithm)) {
		return key, fmt.Errorf("has the alg %.16q, which is not supported for signatures", p.Algorithm)
	}
	for _, number := range []*string{&p.N, &p.E, &p.X, &p.Y} {
		*number, err = canonicalNumber(*number, coordinateBytes[p.Curve])
		if err != nil {
			return key, errors.New("has a number that is not in base64")
		}
	}

	canonical, _ := json.Marshal(p) // strings cannot fail
	err = key.UnmarshalJSON(canonical)
	if err != nil || !key.Valid() {
		return key, errors.New("has numbers that are missing or make no public key")
	}
	if public, isRSA := key.Key.(*rsa.PublicKey); isRSA && public.N.BitLen() < minRSABits {
		return key, fmt.Errorf("is shorter than %d bits", minRSABits)
	}
	return key, nil
}

var toRawURLEncoding = strings.NewReplacer("+", "-", "/", "_", "=", "")

// canonicalNumber rewrites a number from any kind of base64 as RFC 7518 wants it.
// A size above zero is its exact length, since issuers drop or add leading zeros.
func canonicalNumber(text string, size int) (string, error) {
	number, err := base64.RawURLEncoding.DecodeString(toRawURLEncoding.Replace(text))
	if err != nil || len(number) == 0 {
		return "", err
	}
	if size > 0 {
		number = bytes.TrimLeft(number, "\x00")
		padding := make([]byte, max(0, size-len(number)))
		number = slices.Concat(padding, number)
	}
	return base64.RawURLEncoding.EncodeToString(number), nil
}
