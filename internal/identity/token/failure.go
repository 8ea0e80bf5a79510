package token

import (
	"fmt"
	"strings"

	"github.com/go-jose/go-jose/v4"
)

// A failure is a check that a token did not pass. Its texts come from this file
// and the config, never from the token, so a caller cannot write to the log.
type failure struct {
	// message is the same for all failures of one check. The log throttles by it,
	// so a flood of one kind hides no other.
	message string
	cause   string
}

func (f *failure) Error() string { return f.cause }

func newFailure(check, cause string) *failure {
	return &failure{message: "A token failed the " + check + " check, and is ignored.", cause: cause}
}

var (
	errMalformed = newFailure("format", "it is not a signed JWT; opaque and encrypted tokens cannot be verified")
	errNoKey     = newFailure("key", "the JWKS has no usable key with its kid and alg")
	errSignature = newFailure("signature", "the configured keys or secret did not sign it, or it was changed since")
	errClaims    = newFailure("claims", "its payload is not a JSON object, or its iss, aud, exp or nbf has the wrong type")
	errExpired   = newFailure("expiry", "its exp has passed by this machine's clock")
	errTooEarly  = newFailure("not-before", "its nbf is over a minute ahead of this machine's clock")
)

func wrongAlgorithm(accepted []jose.SignatureAlgorithm) *failure {
	return newFailure("algorithm", fmt.Sprintf("its alg is none of %v; jwt.secret takes the HS algorithms, and a JWKS the others", accepted))
}

func wrongIssuer(accepted []string) *failure {
	return newFailure("issuer", "its iss does not match jwt.issuer, which is "+strings.Join(accepted, " or "))
}

// wrongAudience takes the name of the claim that was compared.
func wrongAudience(claim string, accepted []string) *failure {
	return newFailure("audience", "its "+claim+" does not match jwt.audience, which is "+strings.Join(accepted, " or "))
}
