// Package apim translates the rate limits and quotas of Azure API Management
// policy documents.
package apim

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

// A Tier is a family of Azure's service tiers that count rates alike.
type Tier string

// The tiers.
const (
	Classic Tier = "classic" // a sliding window
	V2      Tier = "v2"      // a token bucket
)

// Options say what a policy document does not.
type Options struct {
	Upstream *url.URL // nil for a placeholder
	Tier     Tier
}

// A File is a policy document, or a fragment of one.
type File struct {
	Name    string
	Content []byte
}

// Import returns one config for the limits of all the files.
func Import(files []File, options Options) importer.Result {
	t := &translator{Options: options, readVariables: map[string]bool{}, rewritten: map[string]bool{}, nameUses: map[string]int{}}
	texts := make([]string, len(files))
	for i, file := range files {
		texts[i] = decode(file.Content)
		for _, read := range variableRead.FindAllStringSubmatch(texts[i], -1) {
			t.readVariables[read[1]] = true
		}
	}
	for i, file := range files {
		t.file = file.Name
		firstGap := len(t.gaps)
		document, fault := parseDocument(texts[i])
		t.walk(document, "")
		if fault != nil {
			t.gap(fault.line, "%s", fault.what)
		}
		slices.SortStableFunc(t.gaps[firstGap:], func(a, b importer.Gap) int { return a.Line - b.Line })
	}
	return importer.Result{YAML: t.render(), Gaps: t.gaps}
}

type translator struct {
	Options
	readVariables map[string]bool

	file      string
	rewritten map[string]bool // key parts, in lower case, that policies have set so far

	limits     []limit
	nameUses   map[string]int
	passedOver []string
	gaps       []importer.Gap
}

// maxGaps keeps the output within the size that a config may have.
const maxGaps = 2000

func (t *translator) gap(line int, format string, args ...any) {
	if len(t.gaps) > maxGaps {
		return
	}
	what := fmt.Sprintf(format, args...)
	if len(t.gaps) == maxGaps {
		what = "there is more from here on than can be listed; settle the rest and import again"
	}
	t.gaps = append(t.gaps, importer.Gap{File: t.file, Line: line, What: what})
}

var (
	variableRead = regexp.MustCompile(`Variables\s*(?:\[|\.[\w<>&;]+\()\s*(?:"|&quot;)([^"&]+)`)
	limitLike    = regexp.MustCompile(`(?i)limit|quota|throttl`)

	// advice is for the limits that have a counterpart, but not an exact one.
	advice = map[string]string{
		"llm-token-limit":          "; write a limit with cost: {json: usage.total_tokens}",
		"azure-openai-token-limit": "; write a limit with cost: {json: usage.total_tokens}",
		"limit-concurrency":        "; write a limit with concurrency",
	}
)

// walk translates the limits below parent. enclosure names the outermost
// element that keeps them from running for every incoming request, if any does.
func (t *translator) walk(parent *element, enclosure string) {
	for _, e := range parent.children {
		kind, isLimit := policyKinds[e.name]
		switch {
		case isLimit && enclosure == "":
			t.translate(e, kind)
			continue
		case isLimit:
			t.gap(e.line, "<%s> is left out: inside <%s> it does not run for every incoming request; write its limit with a match", e.name, enclosure)
		case limitLike.MatchString(e.name):
			t.gap(e.line, "<%s> is left out: it is not one of the four policies that can be imported%s", e.name, advice[e.name])
		case e.name == "include-fragment":
			t.gap(e.line, "the fragment %q may hold limits; put its text in place of <include-fragment>", excerpt(e.value("fragment-id")))
		case e.name == "set-header" && enclosure != "backend" && enclosure != "outbound" && enclosure != "on-error":
			t.rewritten["header:"+strings.ToLower(e.value("name"))] = true
		case e.name == "set-query-parameter":
			t.rewritten["query:"+strings.ToLower(e.value("name"))] = true
		}

		switch {
		case enclosure != "":
			t.walk(e, enclosure)
		case e.name == "policies" || e.name == "inbound" || e.name == "fragment":
			t.walk(e, "")
		case e.name == "backend" || e.name == "outbound" || e.name == "on-error":
			for _, policy := range e.children {
				t.passOver(policy)
			}
			t.walk(e, e.name)
		default:
			t.passOver(e)
			t.walk(e, e.name)
		}
	}
}

func (t *translator) passOver(e *element) {
	if e.name != "base" && e.name != "include-fragment" && !limitLike.MatchString(e.name) {
		t.passedOver = append(t.passedOver, e.name)
	}
}

// excerpt shortens imported text for a message.
func excerpt(text string) string {
	const most = 120
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) > most {
		return string(runes[:most]) + "..."
	}
	return string(runes)
}
