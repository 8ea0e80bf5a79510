package llm

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
)

// HidesUsage reports whether the call is a stream that will not tell its usage
// unless its body is edited.
func (c *Call) HidesUsage() bool { return c.api.usageIsOptional && c.isStream && !c.asksForUsage }

// MayHideUsage reports whether a call to the API can be one that [Call.HidesUsage].
func (a *API) MayHideUsage() bool { return a.usageIsOptional }

// AskForUsage returns the call's body with stream_options.include_usage set, and all
// else as it was. It may overwrite the original.
func (c *Call) AskForUsage() []byte {
	if c.streamOptions == (span{}) {
		closingBrace := int(c.whole.end) - 1
		return slices.Insert(c.document, closingBrace, []byte(`,"stream_options":{"include_usage":true}`)...)
	}
	start, end := int(c.streamOptions.start), int(c.streamOptions.end)
	var options map[string]json.RawMessage
	if json.Unmarshal(c.document[start:end], &options) != nil || options == nil {
		options = map[string]json.RawMessage{}
	}
	maps.DeleteFunc(options, func(name string, _ json.RawMessage) bool { return sameName([]byte(name), "include_usage") })
	options["include_usage"] = json.RawMessage("true")
	edited, _ := json.Marshal(options) // its values have just been read as JSON
	return slices.Replace(c.document, start, end, edited...)
}

// maxUsageEventBytes is more than the event that tells the usage ever has.
const maxUsageEventBytes = 8 << 10

// A UsageFilter takes out of a stream the event that [Call.AskForUsage] has added. It
// holds back nothing but the beginning of an event whose end is yet to come.
type UsageFilter struct {
	event      []byte // held back
	passing    bool   // the event is too long to be the one, so it is not held back
	lineIsBare bool   // nothing but carriage returns have come since the last line break
}

// Append adds to dst what the caller is to get of the stream's next piece.
func (f *UsageFilter) Append(dst, piece []byte) []byte {
	for line := range bytes.Lines(piece) {
		text, endsLine := bytes.CutSuffix(line, []byte{'\n'})
		isBare := f.lineIsBare && len(bytes.TrimLeft(text, "\r")) == 0
		f.lineIsBare = endsLine || isBare

		if f.passing || len(f.event)+len(line) > maxUsageEventBytes {
			f.passing = true
			dst = append(f.Flush(dst), line...)
		} else {
			f.event = append(f.event, line...)
		}
		if endsEvent := endsLine && isBare; endsEvent {
			if isUsageEvent(f.event) {
				f.event = f.event[:0]
			}
			dst = f.Flush(dst)
			f.passing = false
		}
	}
	return dst
}

// Flush adds to dst what is held back. Call it at the end of the stream.
func (f *UsageFilter) Flush(dst []byte) []byte {
	dst = append(dst, f.event...)
	f.event = f.event[:0]
	return dst
}

func isUsageEvent(event []byte) bool {
	if !bytes.Contains(event, []byte("_tokens")) {
		return false // as for nearly all, without the cost of decoding them
	}
	_, data, _ := bytes.Cut(event, []byte("data:"))
	var chunk struct {
		Choices []json.RawMessage          `json:"choices"`
		Usage   map[string]json.RawMessage `json:"usage"`
		Error   json.RawMessage            `json:"error"`
	}
	return json.Unmarshal(data, &chunk) == nil && len(chunk.Choices) == 0 && chunk.Usage != nil && chunk.Error == nil
}
