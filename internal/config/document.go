package config

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v4"
)

// The bounds of a configuration.
const (
	maxFileBytes = 16 << 20
	MaxLimits    = 1000
	MaxRoutes    = 1000
	maxClients   = 100_000
	maxProblems  = 100

	// maxValues stops aliases from multiplying a small file into a huge one.
	// It leaves twenty for each client.
	maxValues = 2_000_000
)

// A loader reads the files of one configuration, and collects their problems.
type loader struct {
	forMiddleware bool

	Invalid
	valueCount int                 // for maxValues
	hasProblem map[*yaml.Node]bool // only a value's first problem is reported
}

func newLoader() *loader { return &loader{hasProblem: map[*yaml.Node]bool{}} }

func (l *loader) report(file string, line int, message string) {
	if len(l.Problems) < maxProblems {
		l.Problems = append(l.Problems, Problem{File: file, Line: line, Message: message})
	}
}

// parse returns the top value of a YAML file.
func (l *loader) parse(file string, content []byte, label string) (value, bool) {
	var top *yaml.Node
	documents := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && top == nil:
			l.report(file, 0, "the file is empty")
			return value{}, false
		case errors.Is(err, io.EOF):
			return value{loader: l, file: file, label: label, node: top}, true
		case err != nil:
			line, message := explainSyntax(err, content)
			l.report(file, line, message)
			return value{}, false
		case len(document.Content) == 0 || isBlank(document.Content[0]):
			continue // a stray --- makes an empty document
		case top != nil:
			l.report(file, document.Line, "a second document starts here; remove the ---")
			return value{}, false
		default:
			top = document.Content[0]
		}
	}
}
