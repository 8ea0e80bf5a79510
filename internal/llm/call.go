package llm

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/noren/noren/internal/jsonscan"
)

// A Call is what a request's body asks of a metered API. It is filled in as a
// [jsonscan.Visitor] of that body.
type Call struct {
	api      *API
	document []byte

	Tier            string // "" for the usual prices
	MayBeDowngraded bool   // to the usual prices, which its response would then say
	Background      bool   // it runs on after its response
	OtherModels     bool   // it may be served by models that it does not name

	outputCap   int64 // for each answer; 0 if there is none
	answers     int64
	prompts     int64
	attachments int64
	mediaBytes  int64 // of the attachments that are inline
	references  int64 // to hosted tools, and to input that the provider holds

	isStream      bool
	asksForUsage  bool
	streamOptions span // empty if there are none
	whole         span

	seen     []sighting
	repeated string
}

type span struct{ start, end int64 }

// NewCall returns a call that is yet to be shown the values of its body.
func NewCall(api *API, document []byte) *Call { return &Call{api: api, document: document} }

// ForgetBody lets go of the body's memory. Nothing but the call's exported fields may be used after it.
func (c *Call) ForgetBody() { c.document = nil }

// Check returns an error if the provider might read the call otherwise than we have.
func (c *Call) Check() error {
	if c.repeated != "" {
		return fmt.Errorf("the body's field %s is given twice", c.repeated)
	}
	return nil
}

// Visit notes one value.
func (c *Call) Visit(path []jsonscan.Step, value *jsonscan.Value) {
	if len(path) == 0 {
		c.whole = span{start: value.Start, end: value.End}
		return
	}
	if path[0].InArray {
		return
	}
	if len(path) <= 2 {
		c.readSetting(path, value)
	}
	if value.IsNull() {
		return
	}
	if isName(path[0], "tools") {
		c.readTool(path, value)
	} else {
		c.readInput(path, value)
	}
}

// readSetting reads the fields that stand at or just below the top. One that raises the
// cost counts in any spelling; a cap, only if it is spelt exactly.
func (c *Call) readSetting(path []jsonscan.Step, value *jsonscan.Value) {
	if path[len(path)-1].InArray {
		isPrompt := len(path) == 2 && isName(path[0], "prompt") && value.Kind != jsonscan.Literal
		if isPrompt {
			c.prompts++
		}
		return
	}

	switch {
	case c.isOneOf(path, c.api.outputCaps):
		c.readCap(path, value)
	case c.isOneOf(path, c.api.answerCounts):
		c.answers = max(c.answers, countOf(value))
	case c.isOneOf(path, tierFields):
		tier := strings.ToLower(string(jsonscan.Unescape(value.Text)))
		if value.Kind == jsonscan.String && !slices.Contains(ordinaryTiers, tier) {
			c.Tier = tier
			c.MayBeDowngraded = isName(path[0], "service_tier")
		}
	case c.isOnce(path, "background"):
		c.Background = isOn(value)
	case c.isOnce(path, "fallbacks"):
		c.OtherModels = c.OtherModels || !value.IsNull()
	case c.isOnce(path, "stream"):
		c.isStream = isOn(value)
	case c.isOnce(path, "stream_options.include_usage"):
		c.asksForUsage = isExactly(path, "stream_options.include_usage") && string(c.document[value.Start:value.End]) == "true"
	case len(path) == 1 && isExactly(path, "stream_options"):
		c.streamOptions = span{start: value.Start, end: value.End}
	}
}

func (c *Call) readCap(path []jsonscan.Step, value *jsonscan.Value) {
	isSpeltExactly := slices.ContainsFunc(c.api.outputCaps, func(name string) bool { return isExactly(path, name) })
	count := countOf(value)
	switch {
	case value.IsNull():
	case isSpeltExactly && count > 0:
		c.outputCap = max(c.outputCap, count)
	default:
		c.outputCap = uncapped // some servers take 0 or -1 for no limit
	}
}

func (c *Call) isOneOf(path []jsonscan.Step, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return c.isOnce(path, name) })
}

// isOnce reports whether path is the named field, in any spelling. It notes if that
// field, or the object that holds it, has come before.
func (c *Call) isOnce(path []jsonscan.Step, name string) bool {
	outer, inner, isNested := strings.Cut(name, ".")
	if !isName(path[0], outer) {
		return false
	}
	if len(path) == 2 && (!isNested || !isName(path[1], inner)) {
		return false
	}
	c.noteOnce(path)
	return isNested == (len(path) == 2)
}

// A sighting is where a field that may be given only once has stood.
type sighting struct {
	name  string // folded
	place [2]int // among the members of the top object, and of the one below
}

func (c *Call) noteOnce(path []jsonscan.Step) {
	var current sighting
	var names []string
	for i, step := range path {
		names = append(names, string(step.Name))
		current.place[i] = step.Index
	}
	spelt := strings.Join(names, ".")
	current.name = strings.ToLower(strings.ReplaceAll(spelt, "_", ""))

	i := slices.IndexFunc(c.seen, func(earlier sighting) bool { return earlier.name == current.name })
	if i < 0 {
		c.seen = append(c.seen, current)
	} else if c.seen[i].place != current.place {
		c.repeated = spelt
	}
}

// readTool counts the hosted tools. Most APIs give a tool a type; Gemini names it by its one field.
func (c *Call) readTool(path []jsonscan.Step, value *jsonscan.Value) {
	field := path[1:]
	if len(field) > 0 && field[0].InArray { // Gemini also takes one tool without a list
		field = field[1:]
	}
	if len(field) != 1 {
		return
	}
	var kind []byte
	switch {
	case c.api.Vendor == Google:
		kind = field[0].Name
	case isName(field[0], "type"):
		kind = value.Text
	case c.api.Vendor == Anthropic && isName(field[0], "model"): // an advisor
		c.OtherModels = true
		return
	default:
		return
	}
	if !slices.ContainsFunc(ownTools, func(own string) bool { return sameName(kind, own) }) {
		c.references++
	}
}

// minMediaBytes tells an attachment's data from its other fields.
const minMediaBytes = 1 << 10

func (c *Call) readInput(path []jsonscan.Step, value *jsonscan.Value) {
	last := path[len(path)-1]
	isStoredPrompt := len(path) == 1 && isName(last, "prompt") && value.Kind == jsonscan.Object
	isStoredItem := value.Kind == jsonscan.String && string(value.Text) == "item_reference"
	switch {
	case isStoredPrompt, isStoredItem, len(path) == 1 && isAnyName(last, referenceFields):
		c.references++
	case isAnyName(last, attachmentFields):
		c.attachments++
	}

	size := value.End - value.Start
	if value.Kind != jsonscan.String || size < minMediaBytes {
		return
	}
	isAttached := slices.ContainsFunc(path, func(step jsonscan.Step) bool { return isAnyName(step, attachmentFields) })
	if isAttached && looksLikeBase64(c.document[value.Start:value.End]) {
		c.mediaBytes += size
	}
}

// looksLikeBase64 tells an attachment's data from a document in plain text, which has
// spaces or else is in another script. It must be given at least minMediaBytes.
func looksLikeBase64(spelling []byte) bool {
	beginning := spelling[:minMediaBytes]
	isASCII := !slices.ContainsFunc(beginning, func(c byte) bool { return c >= utf8.RuneSelf })
	hasEscapedScript := bytes.Count(beginning, []byte(`\u`)) > bytes.Count(beginning, []byte(`\u00`))
	return isASCII && !hasEscapedScript && bytes.IndexByte(spelling, ' ') < 0
}

const (
	// maxCount keeps products of counts far from overflowing.
	maxCount = 10_000_000

	// uncapped stands for a cap that the provider may ignore.
	uncapped = maxCount + 1

	// maxCountBytes is less than a scanner keeps of a value. A longer number may end in
	// an exponent that was cut off.
	maxCountBytes = 64
)

// countOf reads a number, also one in quotes, as lenient servers do. Anything else is 0.
func countOf(value *jsonscan.Value) int64 {
	if len(value.Text) > maxCountBytes {
		return maxCount
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(string(jsonscan.Unescape(value.Text))), 64)
	if err != nil || !(number > 0) {
		return 0
	}
	return int64(min(number, maxCount))
}

// isOn takes all but a plain no for a yes.
func isOn(value *jsonscan.Value) bool {
	return value.Kind != jsonscan.Literal || (string(value.Text) != "false" && !value.IsNull())
}

// isAnyName runs for every value of a body, so it looks at the first letters first.
func isAnyName(step jsonscan.Step, names []string) bool {
	if step.InArray || len(step.Name) == 0 {
		return false
	}
	first := step.Name[0]
	for _, name := range names {
		mayMatch := first == '_' || first|0x20 == name[0]
		if mayMatch && sameName(step.Name, name) {
			return true
		}
	}
	return false
}

func isName(step jsonscan.Step, name string) bool { return !step.InArray && sameName(step.Name, name) }

// sameName ignores letter case and underscores, since Google takes fileData and
// file_data alike, and servers in Go take any case.
func sameName(given []byte, name string) bool {
	for {
		for len(given) > 0 && given[0] == '_' {
			given = given[1:]
		}
		for len(name) > 0 && name[0] == '_' {
			name = name[1:]
		}
		if len(given) == 0 || len(name) == 0 {
			return len(given) == len(name)
		}
		if given[0]|0x20 != name[0]|0x20 {
			return false
		}
		given, name = given[1:], name[1:]
	}
}

// isExactly reports whether path is spelt as dotted, in which numbers stand for indexes.
func isExactly(path []jsonscan.Step, dotted string) bool {
	rest, found := cutPrefix(path, dotted)
	return found && len(rest) == 0
}

// cutPrefix returns what follows dotted in path, if path begins with it.
func cutPrefix(path []jsonscan.Step, dotted string) (rest []jsonscan.Step, found bool) {
	if len(path) == 0 || !bytes.HasPrefix([]byte(dotted), path[0].Name) {
		return nil, false // as for nearly all values, without the cost of splitting
	}
	for name := range strings.SplitSeq(dotted, ".") {
		if len(path) == 0 || !path[0].Is(name) {
			return nil, false
		}
		path = path[1:]
	}
	return path, true
}
