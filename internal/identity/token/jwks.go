package token

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/go-jose/go-jose/v4"
)

// A keySet is the public signing keys of a JWKS.
type keySet struct {
	keys     []jose.JSONWebKey
	text     []byte // the JWKS as it was read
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

// jwksEntries returns the keys of a JWKS, still as JSON. Its errors recognise the
// documents that are commonly mistaken for one.
func jwksEntries(text []byte) ([]json.RawMessage, error) {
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
	return document.Keys, nil
}

func parseKeySet(text []byte) (*keySet, error) {
	entries, err := jwksEntries(text)
	if err != nil {
		return nil, err
	}
	set := &keySet{text: text}
	var faults []string
	for i, entry := range entries {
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

// verify returns the payload, if one of the keys signed it.
func (s *keySet) verify(signed *jose.JSONWebSignature) ([]byte, *failure) {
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
