package llm

// The bounds, in tokens, on input whose size the request does not show. They are
// the edge of the promise that no call exceeds its reservation.
const (
	AttachmentTokens = 50_000  // an image, a sound or a document
	ReferenceTokens  = 200_000 // a hosted tool, or input that the provider holds
)

// DefaultMaxOutput is the most that a model is taken to write if nothing caps it.
const DefaultMaxOutput = 128_000

// templateTokens covers what a provider wraps a call in, such as its instructions on tools.
const templateTokens = 1000

// What calls usually come to.
const (
	usualBytesPerToken = 4
	usualExtraTokens   = 1500 // for an attachment or a reference
	usualOutputTokens  = 1000
)

// Tokens are those of one call, before it has run.
type Tokens struct{ Input, Output int64 }

// Most returns the most that the call can use, if its model writes up to maxOutput.
// No token is shorter than a byte.
func (c *Call) Most(maxOutput int64) Tokens {
	return Tokens{
		Input:  c.textBytes() + templateTokens + c.attachments*AttachmentTokens + c.references*ReferenceTokens,
		Output: c.output(maxOutput, uncapped),
	}
}

// Likely returns what a call like this one usually uses.
func (c *Call) Likely(maxOutput int64) Tokens {
	return Tokens{
		Input:  c.textBytes()/usualBytesPerToken + (c.attachments+c.references)*usualExtraTokens,
		Output: c.output(maxOutput, usualOutputTokens),
	}
}

func (c *Call) textBytes() int64 { return int64(len(c.document)) - c.mediaBytes }

// output returns the tokens of all the answers, if none is longer than longest.
func (c *Call) output(maxOutput, longest int64) int64 {
	if !c.Writes() {
		return 0
	}
	each := c.outputCap
	if each == 0 || each == uncapped {
		each = maxOutput
	}
	answers := min(max(c.answers, 1)*max(c.prompts, 1), maxCount)
	return min(each, longest) * answers
}

// Writes reports whether the call has any output to pay for.
func (c *Call) Writes() bool { return len(c.api.outputCaps) > 0 }
