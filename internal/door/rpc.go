package door

import (
	"net/http"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/rpc"
)

// isRPCError reports whether the answer is sent as an error of gRPC, gRPC-Web or Connect.
func (a *Answer) isRPCError() bool { return a.call.Protocol != rpc.None }

// rpcError returns the answer as such an error. Its message is built in buffer.
func (a *Answer) rpcError(buffer []byte) rpc.Error {
	e := rpc.Error{Code: rpc.CodeFor(a.Status)}
	buffer = append(buffer, a.detail...)
	e.Message = a.appendAdvice(buffer)
	if a.retryAfter != noren.Never {
		e.RetryAfter = a.retryAfter
	}
	isTooLarge := e.Code == rpc.ResourceExhausted && a.exceeded == nil
	e.NoRetry = isTooLarge || a.retryAfter > longestRetry
	return e
}

// rpcMessageBytes is enough for a usual message to be built on the stack.
const rpcMessageBytes = 128

// addressAnswer puts an error in the caller's protocol, and returns the HTTP status to send.
func (v *Visit) addressAnswer(arrival *Arrival) (status int) {
	a := &v.answer
	if a.document != nil {
		return a.Status
	}
	a.call = v.call
	if !arrival.IsQuestion {
		return a.call.StatusOfError(a.Status)
	}
	if a.call.Protocol == rpc.ConnectStream { // its clients read no frames behind any status but 200
		a.call = rpc.Call{Protocol: rpc.ConnectUnary}
	}
	return a.Status
}

// DistrustCode keeps a code that is yet to come from the limits. It is for a handler that
// sees its caller hang up, which could turn a failed login into some other failure.
func (v *Visit) DistrustCode() {
	if _, known := v.response.Code(); !known {
		v.isCodeBinding = false
	}
}

// applyCode gives the limits the status that a call's code stands for. Without a code to
// rely on, that is 0, as for any response that may have had any status.
func (v *Visit) applyCode() {
	if !v.isCodeBinding {
		return
	}
	code, known := v.response.Code()
	v.outcome.StatusIsPending = !known
	v.outcome.Status = 0

	// A caller can bring these two about at will, just as it can hang up.
	if known && code != rpc.Canceled && code != rpc.DeadlineExceeded {
		v.outcome.Status = code.HTTPStatus()
	}
}

// statusMeant returns what a response with the HTTP status 200 stands for.
func (v *Visit) statusMeant() int {
	code, known := v.response.Code()
	switch {
	case v.answer.IsSet():
		return v.answer.Status
	case known:
		return code.HTTPStatus()
	case v.outcome.Complete || !v.call.Protocol.IsFramed():
		return http.StatusOK
	case v.steps.CallerLeft():
		return accesslog.StatusHungUp
	case v.response.IsFramed():
		return http.StatusBadGateway
	default:
		return http.StatusOK
	}
}
