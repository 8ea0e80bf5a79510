package door

import (
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/jsonscan"
	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/request"
)

// A costReader finds costs in a response's body as that passes.
type costReader struct {
	*meter.Meter
	numbers *meter.Numbers
	usage   *llm.UsageReader // nil unless a language model's API is to tell it
}

// newCostReader returns nil if the body holds nothing that is needed.
func newCostReader(needs *engine.Needs, api *llm.API, header request.Header) *costReader {
	if !needs.ReadsBody() {
		return nil
	}
	r := &costReader{numbers: meter.NewNumbers(needs.CostPaths)}
	visitors := jsonscan.Visitors{r.numbers}
	if needs.Usage {
		r.numbers.LooksInEnvelopes = true
		r.usage = llm.NewUsageReader(api)
		visitors = append(visitors, r.usage)
	}
	r.Meter = meter.New(visitors, firstLine(header, "Content-Type"), firstLine(header, "Content-Encoding"))
	return r
}

// finish ends the body, and adds what it has told to outcome.
func (r *costReader) finish(outcome *engine.Outcome) {
	r.Close()
	outcome.Numbers = r.numbers
	if r.usage != nil {
		outcome.Usage = r.usage.Usage()
		outcome.UsageIsFinal = r.usage.IsFinal(outcome.Complete)
	}
}

func firstLine(header request.Header, name string) string {
	if lines := header.Values(name); len(lines) > 0 {
		return lines[0]
	}
	return ""
}
