package door

import (
	"fmt"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/rule"
)

// longestRetry is the longest wait that a client is left to sleep through by itself.
// The SDKs of OpenAI and Anthropic would obey a Retry-After of a month.
const longestRetry = time.Minute

// isForSDK reports whether the caller is the SDK of a language model, which shows its
// user only an error in its vendor's own shape.
func isForSDK(ev *engine.Evaluation) bool {
	if !ev.Subject.Set().CountsTokens() {
		return false
	}
	by := ev.Verdict.By
	return ev.Subject.Endpoint.API != nil || (by != nil && by.Cost.Tokens)
}

// sdkError names the limit in the message, since that is all that the user will see.
func (a *Answer) sdkError(ev *engine.Evaluation) llm.Error {
	r := a.exceeded
	if r == nil {
		return llm.Error{Status: a.Status, Message: a.detail}
	}
	reason := ev.Verdict.Reason
	state := "is used up"
	switch reason {
	case engine.Busy:
		state = "is taken up by calls in progress"
	case engine.Banned:
		state = "was exceeded, and the caller is banned for now"
	default:
	}

	var next string
	switch {
	case a.retryAfter == noren.Never:
		next = "Waiting will not help."
	case a.retryAfter <= longestRetry:
		next = fmt.Sprintf("Try again in %d s.", header.Seconds(a.retryAfter))
	default:
		next = "It renews at " + ev.RetryAt().UTC().Format(time.RFC3339) + "."
	}
	return llm.Error{
		Status:  a.Status,
		Message: fmt.Sprintf("The limit %q %s. %s", r.Name, state, next),
		IsQuota: r.Kind == rule.Quota && reason == engine.OverLimit,
	}
}
