package pace

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren/internal/header"
)

// giveUp returns what the caller gets when an attempt is not sent. If err is nil,
// the cause is a wait that would be too long. previous is nil for a first attempt.
func giveUp(a *attempt, previous *refusal, err error) (*http.Response, error) {
	if previous == nil {
		closeBody(a.request)
	}
	switch {
	case err != nil:
		return nil, err
	case previous != nil:
		return previous.response, nil
	default:
		return notSentResponse(a), nil
	}
}

// closeBody does what an [http.RoundTripper] must, even for a request that it does
// not send.
func closeBody(r *http.Request) {
	if r.Body != nil {
		_ = r.Body.Close()
	}
}

// notSentResponse builds the refusal that the server would presumably have given.
func notSentResponse(a *attempt) *http.Response {
	const problem = `{"title":%q,"status":%d,"detail":"Not sent: %s. Try again in %d s."}` + "\n"
	seconds := max(1, header.Seconds(time.Until(a.readyAt)))
	title := http.StatusText(a.giveUpStatus)
	body := fmt.Sprintf(problem, title, a.giveUpStatus, a.reason, seconds)
	return &http.Response{
		Status:     fmt.Sprintf("%d %s", a.giveUpStatus, title),
		StatusCode: a.giveUpStatus,
		Proto:      "HTTP/1.1",
		ProtoMajor: 1,
		ProtoMinor: 1,
		Header: http.Header{
			"Retry-After":  {strconv.FormatInt(seconds, 10)},
			"Content-Type": {"application/problem+json"},
			LocalHeader:    {"not sent"},
		},
		Body:          io.NopCloser(strings.NewReader(body)),
		ContentLength: int64(len(body)),
		Request:       a.request,
	}
}
