package door

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/block"
	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rpc"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// An Answer is a response of noren's own, in place of the API's. The zero value
// means that there is none.
type Answer struct {
	Status int

	detail     string // a sentence of ours, never a caller's text
	retryAfter time.Duration
	exceeded   *rule.Rule // whose limit had no room
	allow      string     // the methods that a 405 lists
	challenge  string     // the scheme that a 401 asks for
	document   []byte     // the body of an answer that is not an error
	call       rpc.Call   // in whose protocol the error is sent
}

// IsSet reports whether there is an answer.
func (a *Answer) IsSet() bool { return a.Status != 0 }

// Problem returns an answer with a problem document. Detail is a sentence of ours,
// never a caller's text.
func Problem(status int, detail string) Answer { return Answer{Status: status, detail: detail} }

// Unavailable returns a 503 that may be over in a moment.
func Unavailable(detail string) Answer {
	return Answer{Status: http.StatusServiceUnavailable, detail: detail, retryAfter: time.Second}
}

// MethodNotAllowed returns a 405 that lists the allowed methods.
func MethodNotAllowed(allowed, detail string) Answer {
	return Answer{Status: http.StatusMethodNotAllowed, detail: detail, allow: allowed}
}

// AnswerFor returns the answer that a verdict calls for, if any, and a failure of
// the store on the way to it.
func AnswerFor(ctx context.Context, e *engine.Engine, ev *engine.Evaluation) (_ Answer, storeErr error) {
	verdict := &ev.Verdict
	switch {
	case verdict.Result == engine.Rejected:
		return refusal(verdict, e.Rules()), verdict.StoreErr
	case verdict.AsksUsage:
		answer, err := usage(ctx, e, &ev.Subject)
		return answer, cmp.Or(err, verdict.StoreErr)
	default:
		return Answer{}, verdict.StoreErr
	}
}

func refusal(verdict *engine.Verdict, rules *rule.Set) Answer {
	switch verdict.Reason {
	case engine.Malformed:
		return malformed(verdict.Cause, rules)
	case engine.Unmetered:
		return Problem(http.StatusForbidden, verdict.Cause.Error())
	case engine.Blocked:
		return Problem(http.StatusForbidden, "This "+blockedWords[verdict.Block.Kind]+" is blocked.")
	case engine.StoreUnavailable:
		return Unavailable("The request could not be counted.")
	case engine.IdentityUnavailable:
		return Unavailable("Your credentials cannot be checked at the moment.")
	case engine.MissingKey:
		return askForKey(*verdict.MissingPart, rules.Identity.Locations)
	default:
		return Answer{Status: verdict.By.Status, detail: whyNoRoom(verdict), retryAfter: verdict.RetryAfter, exceeded: verdict.By}
	}
}

var blockedWords = map[block.Kind]string{block.IP: "address", block.Client: "client", block.User: "user", block.Key: "key"}

func malformed(cause error, rules *rule.Set) Answer {
	switch {
	case errors.Is(cause, body.ErrTooLarge):
		return Problem(http.StatusRequestEntityTooLarge, fmt.Sprintf("The body has more than %d bytes, as sent or once decompressed.", rules.MaxBodyBytes))
	case errors.Is(cause, body.ErrNoMemory):
		return Unavailable("There is no memory for the request's body at the moment.")
	case errors.Is(cause, body.ErrStalled):
		return Problem(http.StatusRequestTimeout, "The request's body stopped arriving.")
	case errors.Is(cause, body.ErrEncoding):
		return Problem(http.StatusUnsupportedMediaType, "Bad request: "+cause.Error()+".")
	default:
		return Problem(http.StatusBadRequest, "Bad request: "+cause.Error()+".")
	}
}

func whyNoRoom(verdict *engine.Verdict) string {
	switch {
	case verdict.RetryAfter == noren.Never:
		return "The limit has no room for this request, and waiting will not help."
	case verdict.Reason == engine.Banned:
		return "The limit was exceeded, and the caller is banned for now."
	case verdict.Reason == engine.Busy:
		return "Too many requests are in progress."
	case verdict.By.Kind == rule.Rate:
		return "The limit is used up."
	default:
		return "The quota is used up."
	}
}

func askForKey(missing key.Part, places identity.KeyLocations) Answer {
	var needed string
	var isBearer bool
	switch {
	case missing.FromToken():
		needed = "a valid bearer token with the claim " + cmp.Or(missing.Name, "sub")
		isBearer = true
	case missing.FromCredentials():
		needed = "a known API key in " + places.String()
		isBearer = slices.ContainsFunc(places, identity.KeyLocation.IsBearer)
	case missing.BodyPath() != "":
		needed = "the field " + string(missing.BodyPath()) + " in its body"
	default:
		needed = "the " + strings.Replace(missing.String(), ":", " ", 1)
		isBearer = missing == key.Part{Kind: key.Header, Name: "Authorization"}
	}

	answer := Problem(http.StatusUnauthorized, "This request needs "+needed+".")
	answer.challenge = "ApiKey"
	if isBearer {
		answer.challenge = "Bearer"
	}
	return answer
}

// usage lists the caller's allowances.
func usage(ctx context.Context, e *engine.Engine, s *rule.Subject) (Answer, error) {
	if s.IsPreflight() {
		return Answer{Status: http.StatusNoContent, document: []byte{}}, nil
	}
	if s.Method != http.MethodGet && s.Method != http.MethodHead {
		return MethodNotAllowed("GET, HEAD", "Usage is read with GET."), nil
	}
	used, err := e.Usage(ctx, s)
	if err != nil {
		return Problem(http.StatusServiceUnavailable, "The usage could not be read."), err
	}
	document, _ := json.Marshal(used) // it holds only strings and numbers
	return Answer{Status: http.StatusOK, document: append(document, '\n')}, nil
}
