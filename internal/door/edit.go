package door

import (
	"mime"

	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/request"
)

// askForUsage edits a call whose stream would not tell what it cost. It is the one edit
// that is ever made to a body.
func (v *Visit) askForUsage() {
	s := &v.Subject
	if s.Call == nil {
		return
	}
	if v.needs.Usage && s.Call.HidesUsage() && !s.IsSigned() {
		s.Body.Replace(s.Call.AskForUsage())
		v.askedForUsage = true
	}
	s.Call.ForgetBody()
}

// IsBodyEdited reports whether the body to be forwarded differs from the one that was sent.
func (v *Visit) IsBodyEdited() bool { return v.askedForUsage }

// IsStale reports whether a header of the request no longer holds, now that its body has
// been read or edited.
func (v *Visit) IsStale(name string) bool {
	if v.Subject.Body == nil || !v.Subject.Body.IsTouched() {
		return false
	}
	switch name {
	case "Expect":
		return true
	case "Content-Md5", "Content-Digest", "Repr-Digest", "Digest", "X-Amz-Content-Sha256":
		return v.askedForUsage
	default:
		return false
	}
}

// AcceptEncoding returns what to offer the API in place of what the caller accepts, if
// a cost is to be read from the response's body.
func (v *Visit) AcceptEncoding(accepted []string) string {
	if v.askedForUsage {
		return "identity" // since an event must be taken out
	}
	return meter.ReadableEncoding(accepted)
}

// UsageFilter returns what the body of a response must pass through, so that the caller
// gets no event that it has not asked for. It returns nil if there is none to take out.
func (v *Visit) UsageFilter(header request.Header) *llm.UsageFilter {
	if !v.askedForUsage {
		return nil
	}
	media, _, _ := mime.ParseMediaType(firstLine(header, "Content-Type"))
	encoding := firstLine(header, "Content-Encoding")
	if media != "text/event-stream" || (encoding != "" && encoding != "identity") {
		return nil
	}
	return new(llm.UsageFilter)
}
