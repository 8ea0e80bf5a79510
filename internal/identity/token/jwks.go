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

// A keySet is the public signing keys of a JWKS.
type keySet struct {
	keys     []jose.JSONWebKey
	text     []byte
	unusable string // which other signing keys it has, and what is wrong with them
}

// CheckJWKS reports what is wrong with the text of a key set. Unusable keys are an
// error only if there is no good one.
func CheckJWKS(text []byte) (unusable string, err error) {
	set, err := parseKeySet(text)
	if err != nil {
		return "", err
	}
	return set.unusable, nil
}

func parseKeySet(text []byte) (*keySet, error) {
	var document struct {
		Keys    []json.RawMessage
		JWKSURI string `json:"jwks_uri"`
	}
	err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &document)
	switch {
	case document.Keys == nil && document.JWKSURI != "":
		return nil, errors.New("it is an OpenID configuration, not a JWKS; use the jwks_uri that it names")
	case document.Keys == nil && bytes.Contains(text, []byte("-----BEGIN")):
		return nil, errors.New("it holds PEM keys or certificates, not a JWKS; use the jwks_uri of the issuer's OpenID configuration")
	case document.Keys == nil || err != nil:
		return nil, errors.New(`it is not a JWKS, which is JSON of the form {"keys": [...]}`)
	}

	set := &keySet{text: text}
	var faults []string
	for i, entry := range document.Keys {
		var published publishedKey
		if json.Unmarshal(entry, &published) != nil {
			faults = append(faults, fmt.Sprintf("key %d is not a JSON object with strings as values", i+1))
			continue
		}
		if published.Use != "" && published.Use != "sig" {
			continue // Keycloak, for one, also publishes a key for encryption
		}
		key, err := published.parse()
		if err != nil {
			faults = append(faults, fmt.Sprintf("key %d (kid %.64q) %v", i+1, published.ID, err))
			continue
		}
		set.keys = append(set.keys, key)
	}
	set.unusable = summarise(faults)

	switch {
	case len(set.keys) > 0:
		return set, nil
	case set.unusable != "":
		return nil, errors.New("it holds no usable key: " + set.unusable)
	default:
		return nil, errors.New("it holds no public signing key")
	}
}

func summarise(faults []string) string {
	const shown = 5
	if len(faults) <= shown {
		return strings.Join(faults, "; ")
	}
	return fmt.Sprintf("%s; and %d more", strings.Join(faults[:shown], "; "), len(faults)-shown)
}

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

// parse returns errors that continue the phrase "the key ...".
func (p publishedKey) parse() (key jose.JSONWebKey, err error) {
	size := coordinateBytes[p.Curve]
	supported := p.Type == "RSA" || (p.Type == "EC" && size > 0) || (p.Type == "OKP" && p.Curve == "Ed25519")
	if !supported {
		return key, errors.New("is not a public key of RSA, P-256, P-384, P-521 or Ed25519")
	}
	if p.Algorithm != "" && !slices.Contains(publicKeyAlgorithms, jose.SignatureAlgorithm(p.Algorithm)) {
		return key, fmt.Errorf("has the alg %.16q, which is not supported for signatures", p.Algorithm)
	}
	for _, number := range []*string{&p.N, &p.E, &p.X, &p.Y} {
		if *number, err = canonicalNumber(*number, size); err != nil {
			return key, errors.New("has a number that is not in base64")
		}
	}

	canonical, _ := json.Marshal(p) // strings cannot fail
	if key.UnmarshalJSON(canonical) != nil || !key.Valid() {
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

// open returns the payload, if one of the keys signed it.
func (s *keySet) open(signed *jose.JSONWebSignature) ([]byte, *failure) {
	header := signed.Signatures[0].Header
	failed := errNoKey
	for _, key := range s.keys {
		otherID := header.KeyID != "" && key.KeyID != "" && key.KeyID != header.KeyID
		otherAlgorithm := key.Algorithm != "" && key.Algorithm != header.Algorithm
		if otherID || otherAlgorithm {
			continue
		}
		if payload, err := signed.Verify(key.Key); err == nil {
			return payload, nil
		}
		failed = errSignature
	}
	return nil, failed
}
