// Package apim translates the limits of Azure API Management policy documents.
//
// A document is parsed into elements (document.go) and searched for the policies that
// limit (walk.go), under the conditions that lead to them (condition.go). Each of those
// is read into limits (policy.go), which are then written as YAML (render.go).
package apim

import (
	"net/url"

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
	overwrittenParts map[string]bool // the key parts, in lower case, that policies have set so far

	limits         []limit
	nameUses       map[string]int
	timeoutSeconds int // the longest of any forward-request
	result         importer.Result
}

// Import returns one config for the limits of all the files.
func Import(files []File, options Options) *importer.Result {
	t := &translator{
		Options:          options,
		variables:        variables{},
		overwrittenParts: map[string]bool{},
		nameUses:         map[string]int{},
	}
	for _, file := range files {
		t.file = file.Name
		document, problem := parseDocument(importer.Decode(file.Content))
		t.walk(document, scope{})
		if problem != nil {
			t.result.Add(importer.Note{Kind: importer.Unread, File: t.file, Line: problem.Line, Cause: problem.Msg})
		}
	}
	t.result.YAML = t.render()
	return &t.result
}

// note reports on an element of the current file.
func (t *translator) note(kind importer.Kind, e *element, cause string) {
	if kind != importer.Serving || !t.LimitsOnly {
		t.result.Add(importer.Note{Kind: kind, File: t.file, Line: e.line, Subject: "<" + e.name + ">", Cause: cause})
	}
}
