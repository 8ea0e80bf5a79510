// Package apim translates the rate limits and quotas of Azure API Management
// policy documents.
//
// A document is parsed into elements (scanner.go) and searched for the policies that
// limit (walk.go). Each of those is read into limits (policy.go), which are then
// written as YAML (render.go).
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

// Options supply what a policy document does not say.
type Options struct {
	Upstream *url.URL // nil for a placeholder
	Tier     Tier
}

// A File is a policy document, or a fragment of one.
type File struct {
	Name    string
	Content []byte
}

// A translator collects the limits and the gaps of all the files.
type translator struct {
	Options
	file string // the name of the file that is being translated

	variablesRead    map[string]bool // the context variables that any policy reads
	overwrittenParts map[string]bool // the key parts, in lower case, that policies have set so far

	limits          []limit
	nameUses        map[string]int
	ignoredPolicies []string // the names of those that are not limits
	gaps            []importer.Gap
}

// variableRead matches Variables["NAME"] and Variables.Method("NAME"), and captures NAME.
var variableRead = regexp.MustCompile(`Variables\s*(?:\[|\.[\w<>&;]+\()\s*(?:"|&quot;)([^"&]+)`)

// Import returns one config for the limits of all the files.
func Import(files []File, options Options) importer.Result {
	t := &translator{
		Options:          options,
		variablesRead:    map[string]bool{},
		overwrittenParts: map[string]bool{},
		nameUses:         map[string]int{},
	}
	// One file may read a variable that another sets, so all are searched first.
	texts := make([]string, len(files))
	for i, file := range files {
		texts[i] = decode(file.Content)
		for _, match := range variableRead.FindAllStringSubmatch(texts[i], -1) {
			t.variablesRead[match[1]] = true
		}
	}
	for i, file := range files {
		t.translateFile(file.Name, texts[i])
	}
	return importer.Result{YAML: t.render(), Gaps: t.gaps}
}

func (t *translator) translateFile(name, text string) {
	t.file = name
	firstGap := len(t.gaps)
	document, problem := parseDocument(text)
	t.walk(document, "")
	if problem != nil {
		t.addGap(problem.line, "%s", problem.message)
	}
	slices.SortStableFunc(t.gaps[firstGap:], func(a, b importer.Gap) int { return a.Line - b.Line })
}

// maxGaps keeps the output within the size that a config may have.
const maxGaps = 2000

// addGap reports something in the current file that cannot be translated exactly.
func (t *translator) addGap(line int, format string, args ...any) {
	if len(t.gaps) > maxGaps {
		return
	}
	what := fmt.Sprintf(format, args...)
	if len(t.gaps) == maxGaps {
		what = "there is more from here on than can be listed; settle the rest and import again"
	}
	t.gaps = append(t.gaps, importer.Gap{File: t.file, Line: line, What: what})
}

// excerpt shortens imported text for a message.
func excerpt(text string) string {
	const maxRunes = 120
	oneLine := strings.Join(strings.Fields(text), " ")
	runes := []rune(oneLine)
	if len(runes) > maxRunes {
		return string(runes[:maxRunes]) + "..."
	}
	return string(runes)
}
