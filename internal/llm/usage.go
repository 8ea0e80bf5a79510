package llm

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/noren/noren/internal/jsonscan"
)

// Usage is the tokens that a call has used. No token is in two fields.
type Usage struct {
	Input          int64 `json:"input"` // neither read from the cache nor written to it
	Cached         int64 `json:"cached,omitempty"`
	CacheWrite     int64 `json:"cache_write,omitempty"`
	CacheWriteLong int64 `json:"cache_write_long,omitempty"` // kept for an hour or more
	Output         int64 `json:"output"`                     // with the reasoning

	// Tier is the service tier that served the call, or "" if that is not told.
	Tier string `json:"tier,omitempty"`
}

// DefaultTier is the one with a model's usual prices, whatever its API calls it.
const DefaultTier = "default"

// AllInput returns the input, cached or not.
func (u Usage) AllInput() int64 { return u.Input + u.Cached + u.CacheWrite + u.CacheWriteLong }

// Total returns all the tokens.
func (u Usage) Total() int64 { return u.AllInput() + u.Output }

// Field returns the tokens that the APIs mean by a field of their usage.
func (u Usage) Field(name string) (tokens int64, known bool) {
	switch name {
	case "total_tokens":
		return u.Total(), true
	case "prompt_tokens", "input_tokens":
		return u.AllInput(), true
	case "completion_tokens", "output_tokens":
		return u.Output, true
	default:
		return 0, false
	}
}

func (u Usage) plus(other Usage) Usage {
	u.Input += other.Input
	u.Cached += other.Cached
	u.CacheWrite += other.CacheWrite
	u.CacheWriteLong += other.CacheWriteLong
	u.Output += other.Output
	return u
}

// A UsageReader finds the usage in a response, as a [jsonscan.Visitor] of its body or
// of its events.
type UsageReader struct {
	api     *API
	fields  fields
	tier    string
	isFinal bool
}

// NewUsageReader returns a reader for the responses of an API.
func NewUsageReader(api *API) *UsageReader { return &UsageReader{api: api, fields: fields{}} }

// These bound what a response can make a reader hold. The fields within lists have
// less room than the rest, so that a long list cannot crowd out the totals.
const (
	maxFieldDepth   = 4
	maxListedFields = 1024
	maxFields       = maxListedFields + 256
)

// Visit notes one value.
func (r *UsageReader) Visit(path []jsonscan.Step, value *jsonscan.Value) {
	if len(path) > 0 && path[0].InArray { // Gemini may stream its events as the elements of one array
		path = path[1:]
	}
	if len(path) == 0 || value.IsNull() {
		return
	}
	isAt := func(dotted string) bool { return isExactly(path, dotted) }
	if slices.ContainsFunc(r.api.finalAt, isAt) {
		r.isFinal = true
	}
	if value.Kind == jsonscan.Object || value.Kind == jsonscan.Array {
		return
	}
	if slices.ContainsFunc(servedTierAt, isAt) {
		r.tier = strings.TrimPrefix(strings.ToLower(string(value.Text)), vertexTierPrefix)
	}
	for _, root := range r.api.usageAt {
		if rest, found := cutPrefix(path, root); found && len(rest) <= maxFieldDepth {
			r.keep(rest, value)
		}
	}
}

func (r *UsageReader) keep(path []jsonscan.Step, value *jsonscan.Value) {
	room := maxFields
	if slices.ContainsFunc(path, func(step jsonscan.Step) bool { return step.InArray }) {
		room = maxListedFields
	}
	name := dotted(path)
	if _, isKnown := r.fields[name]; isKnown || len(r.fields) < room {
		r.fields[name] = string(value.Text)
	}
}

func dotted(path []jsonscan.Step) string {
	names := make([]string, len(path))
	for i, step := range path {
		names[i] = string(step.Name)
		if step.InArray {
			names[i] = strconv.Itoa(step.Index)
		}
	}
	return strings.Join(names, ".")
}

// Usage returns what the response has told, or nil.
func (r *UsageReader) Usage() *Usage {
	usage := r.api.usage(r.fields)
	if usage.Total() == 0 {
		return nil // no call is without input, so zeros are only a placeholder
	}
	usage.Tier = r.tier
	if r.tier != "" && slices.Contains(ordinaryTiers, r.tier) {
		usage.Tier = DefaultTier
	}
	return &usage
}

// IsFinal reports whether the call has used no more than the response has told, given
// whether that was read to its end.
func (r *UsageReader) IsFinal(isComplete bool) bool {
	return r.isFinal || (isComplete && r.api.tellsRunningTotals)
}

// fields are the values in a usage object, by their dotted paths within it.
type fields map[string]string

// maxTokens is far beyond any call, and keeps sums from overflowing.
const maxTokens = 1e12

func (f fields) number(name string) int64 {
	number, err := strconv.ParseFloat(f[name], 64)
	if err != nil || !(number > 0) {
		return 0
	}
	return int64(math.Ceil(min(number, maxTokens)))
}

// elementsWhere returns the prefixes, such as "list.0.", of those elements of a list
// whose field has a value.
func (f fields) elementsWhere(list, field, value string) (prefixes []string) {
	for i := 0; ; i++ {
		prefix := list + "." + strconv.Itoa(i) + "."
		given, found := f[prefix+field]
		if !found {
			return prefixes
		}
		if given == value {
			prefixes = append(prefixes, prefix)
		}
	}
}
