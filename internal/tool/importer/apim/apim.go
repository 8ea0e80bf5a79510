// Package apim translates the limits of Azure API Management policy documents.
//
// A document is parsed into elements (scanner.go) and searched for the policies that
// limit (walk.go), under the conditions that lead to them (condition.go). Each of those
// is read into limits (policy.go), which are then written as YAML (render.go).
package apim

import (
	"net/url"
	"regexp"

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

	// LimitsOnly is for a noren behind Azure, which then goes on doing the other policies' work.
	LimitsOnly bool
}

// A File is a policy document, or a fragment of one.
type File struct {
	Name    string
	Content []byte
}

// A translator collects the limits and the notes of all the files.
type translator struct {
	Options
	file string // the name of the file that is being translated

	variables        variables       // those that policies have set so far
	variablesRead    map[string]bool // the names of those that any policy reads
	overwrittenParts map[string]bool // the key parts, in lower case, that policies have set so far

	limits         []limit
	nameUses       map[string]int
	timeoutSeconds int // the longest of any forward-request
	result         importer.Result
}

// variableRead matches Variables["NAME"] and Variables.Method("NAME"), and captures NAME.
var variableRead = regexp.MustCompile(`Variables\s*(?:\[|\.[\w<>&;]+\()\s*(?:"|&quot;)([^"&]+)`)

// Import returns one config for the limits of all the files.
func Import(files []File, options Options) *importer.Result {
	t := &translator{
		Options:          options,
		variables:        variables{},
		variablesRead:    map[string]bool{},
		overwrittenParts: map[string]bool{},
		nameUses:         map[string]int{},
	}
	// One file may read a variable that another sets, so all are searched first.
	texts := make([]string, len(files))
	for i, file := range files {
		texts[i] = importer.Decode(file.Content)
		for _, match := range variableRead.FindAllStringSubmatch(texts[i], -1) {
			t.variablesRead[match[1]] = true
		}
	}
	for i, file := range files {
		t.file = file.Name
		document, problem := parseDocument(texts[i])
		t.walk(document, scope{})
		if problem != nil {
			t.result.Add(importer.Note{Kind: importer.Unread, File: t.file, Line: problem.line, Cause: problem.message})
		}
	}
	t.result.YAML = t.render()
	return &t.result
}

// note reports on a line of e, in the current file.
func (t *translator) note(kind importer.Kind, e *element, line int, cause string) {
	if kind != importer.Serving || !t.LimitsOnly {
		t.result.Add(importer.Note{Kind: kind, File: t.file, Line: line, Subject: "<" + e.name + ">", Cause: cause})
	}
}
