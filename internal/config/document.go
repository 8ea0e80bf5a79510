package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// The bounds of a configuration.
const (
	maxFileBytes = 16 << 20
	maxLimits    = 1000
	maxRoutes    = 1000
	maxClients   = 100_000
	maxProblems  = 100

	// maxValues stops aliases from multiplying a small file into a huge one.
	// It leaves twenty for each client.
	maxValues = 2_000_000
)

// A loader is the state of reading one configuration.
type loader struct {
	forMiddleware bool

	Invalid
	values  int
	faulted map[*yaml.Node]bool // one problem a value is enough
}

func (l *loader) report(file string, line int, message string) {
	if len(l.Problems) < maxProblems {
		l.Problems = append(l.Problems, Problem{file, line, message})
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
		case top != nil:
			l.report(file, document.Line, "a second document starts here; remove the ---")
			return value{}, false
		default:
			top = document.Content[0]
		}
	}
}

var misplacedNoBreakSpace = regexp.MustCompile(`(?m)^[ -]*(\w+:)?\x{a0}`)

// explainSyntax adds the likely fix to a parser's error. It looks at the line
// but never quotes it, because it may hold a secret.
func explainSyntax(err error, content []byte) (line int, message string) {
	fault, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return 0, "not valid YAML: " + err.Error()
	}
	line, message = fault.Mark.Line, fault.Message
	unfinished := strings.Contains(message, "end of stream") || strings.Contains(message, "expected ':'") ||
		strings.Contains(message, "expected ','")
	if unfinished && fault.ContextMark.Line > 0 {
		line = fault.ContextMark.Line
	}
	if at := misplacedNoBreakSpace.FindIndex(content); at != nil {
		return 1 + bytes.Count(content[:at[0]], []byte("\n")), "not valid YAML: the line has a no-break space, as from a web page; type a plain space there"
	}
	var text string
	if lines := bytes.SplitN(content, []byte("\n"), line+1); line > 0 && line <= len(lines) {
		text = string(lines[line-1])
	}
	indent := text[:len(text)-len(strings.TrimLeft(text, " \t"))]

	var fix string
	switch {
	case fault.Stage == yaml.ReaderStage:
		fix = "save the file as UTF-8 text"
	case strings.Contains(message, "anchor") || strings.Contains(message, "alias"):
		message, fix = "a value starts with * or &", "quote it"
	case strings.Contains(indent, "\t") || strings.Contains(message, "tab"):
		fix = "indent with spaces, not tabs"
	case strings.HasPrefix(text, "```"):
		fix = "remove the ``` lines of Markdown"
	case strings.Contains(message, "expected ','") && (strings.Contains(text, "${") || strings.Contains(text, "/{")):
		fix = `quote this value: inside [ ] and { }, write "${VAR}" and "/orders/{id}"`
	case strings.Contains(message, "expected ','"):
		fix = "close the bracket, or quote a value that holds a bracket, a comma or ': '"
	case strings.Contains(message, "end of stream"):
		fix = "close the quote"
	case strings.Contains(message, "expected ':'"):
		fix = "write name: value, with a space after the colon"
	case strings.Contains(message, "mapping values"):
		fix = "check the indentation and the space after each colon, or quote a value that holds ': '"
	default:
		fix = "check the indentation, or quote a value that starts with a symbol"
	}
	return line, fmt.Sprintf("not valid YAML: %s; %s", message, fix)
}
