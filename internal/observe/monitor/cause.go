package monitor

import "github.com/noren/noren/internal/engine"

// A cause is why a request was rejected, in as much detail as an operator needs.
type cause int

const (
	overLimit cause = iota
	missingKey
	blocked
	unmetered
	badRequest
	storeUnavailable
	identityUnavailable
	shed
)

// causeNames are the labels of the metrics, and the keys of [Activity.Refusals].
var causeNames = [...]string{
	overLimit:           "over_limit",
	missingKey:          "missing_key",
	blocked:             "blocked",
	unmetered:           "unmetered",
	badRequest:          "bad_request",
	storeUnavailable:    "store_unavailable",
	identityUnavailable: "identity_unavailable",
	shed:                "shed",
}

func causeOf(reason engine.Reason) cause {
	switch reason {
	case engine.MissingKey:
		return missingKey
	case engine.Blocked:
		return blocked
	case engine.Unmetered:
		return unmetered
	case engine.Malformed, engine.RefusedByDoor:
		return badRequest
	case engine.StoreUnavailable:
		return storeUnavailable
	case engine.IdentityUnavailable:
		return identityUnavailable
	default:
		return overLimit
	}
}
