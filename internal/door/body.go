package door

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/llm"
)

// ruleBody returns the body that the exceeded rule gives its refusals, or "".
func (a *Answer) ruleBody() string {
	if a.exceeded == nil {
		return ""
	}
	return a.exceeded.Body
}

func (a *Answer) contentType(ev *engine.Evaluation) string {
	switch {
	case a.document != nil, a.ruleBody() == "" && isForSDK(ev):
		return "application/json"
	case a.ruleBody() == "":
		return "application/problem+json"
	case json.Valid([]byte(a.ruleBody())):
		return "application/json"
	default:
		return "text/plain; charset=utf-8"
	}
}

func (a *Answer) appendBody(dst []byte, ev *engine.Evaluation) []byte {
	switch {
	case a.document != nil:
		return append(dst, a.document...)
	case a.isRPCError():
		var message [rpcMessageBytes]byte
		e := a.rpcError(message[:0])
		return a.call.AppendBody(dst, &e)
	case a.ruleBody() != "":
		return append(dst, a.ruleBody()...)
	case isForSDK(ev):
		return a.sdkError(ev).AppendJSON(dst, llm.VendorOf(&ev.Subject.View))
	default:
		return a.appendProblem(dst, ev)
	}
}

// appendProblem adds a problem document (RFC 9457). It is written by hand so that a
// refusal allocates nothing.
func (a *Answer) appendProblem(dst []byte, ev *engine.Evaluation) []byte {
	dst = append(dst, `{"type":"`...)
	dst = append(dst, a.problemType()...)
	dst = append(dst, `","title":"`...)
	dst = append(dst, http.StatusText(a.Status)...)
	dst = append(dst, `","status":`...)
	dst = strconv.AppendInt(dst, int64(a.Status), 10)
	dst = append(dst, `,"detail":"`...)
	dst = a.appendDetail(dst)
	dst = append(dst, '"')
	if verdict := &ev.Verdict; verdict.Result == engine.Rejected && verdict.By != nil {
		dst = append(dst, `,"violated-policies":[`...)
		dst = append(dst, verdict.By.PolicyName().Quoted()...)
		for r := range ev.ExceededRules() {
			if r != verdict.By {
				dst = append(dst, ',')
				dst = append(dst, r.PolicyName().Quoted()...)
			}
		}
		dst = append(dst, ']')
	}
	return append(dst, "}\n"...)
}

func (a *Answer) problemType() string {
	const registry = "https://iana.org/assignments/http-problem-types#"
	switch {
	case a.exceeded == nil:
		return "about:blank"
	case a.Status == http.StatusServiceUnavailable:
		return registry + "temporary-reduced-capacity"
	default:
		return registry + "quota-exceeded"
	}
}

// Detail says in a sentence or two why noren answers the request itself.
func (a *Answer) Detail() string {
	if a.exceeded == nil {
		return a.detail
	}
	return string(a.appendDetail(nil))
}

// appendDetail adds the sentences, escaped as for a JSON string.
func (a *Answer) appendDetail(dst []byte) []byte {
	if a.exceeded == nil {
		quoted, _ := json.Marshal(a.detail)
		return append(dst, quoted[1:len(quoted)-1]...)
	}
	dst = append(dst, a.detail...)
	return a.appendAdvice(dst)
}

// appendAdvice adds a sentence on when the exceeded limit has room again, if it will.
func (a *Answer) appendAdvice(dst []byte) []byte {
	if a.exceeded == nil || a.retryAfter == noren.Never {
		return dst
	}
	dst = append(dst, " Try again in "...)
	dst = strconv.AppendInt(dst, header.Seconds(a.retryAfter), 10)
	return append(dst, " s."...)
}
