package config

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

var misplacedNoBreakSpace = regexp.MustCompile(`(?m)^[ -]*(\w+:)?\x{a0}`)

// explainSyntax adds the likely fix to a parser's error. It looks at the line
// but never quotes it, because it may hold a secret.
func explainSyntax(err error, content []byte) (line int, message string) {
	syntaxErr, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return 0, "not valid YAML: " + err.Error()
	}
	if at := misplacedNoBreakSpace.FindIndex(content); at != nil {
		line = 1 + bytes.Count(content[:at[0]], []byte("\n"))
		return line, "not valid YAML: the line has a no-break space, as from a web page; type a plain space there"
	}
	line = syntaxErrorLine(syntaxErr)
	cause, fix := diagnoseSyntax(syntaxErr, lineAt(content, line))
	return line, fmt.Sprintf("not valid YAML: %s; %s", cause, fix)
}

// syntaxErrorLine returns the line to mend. For something left unfinished, that is
// where it began, rather than where the parser gave up.
func syntaxErrorLine(err *yaml.LoadError) int {
	unfinished := strings.Contains(err.Message, "end of stream") ||
		strings.Contains(err.Message, "expected ':'") ||
		strings.Contains(err.Message, "expected ','")
	if unfinished && err.ContextMark.Line > 0 {
		return err.ContextMark.Line
	}
	return err.Mark.Line
}

// lineAt returns a line of content, counting from 1, or "" if there is none.
func lineAt(content []byte, number int) string {
	lines := bytes.SplitN(content, []byte("\n"), number+1)
	if number < 1 || number > len(lines) {
		return ""
	}
	return string(lines[number-1])
}

func diagnoseSyntax(err *yaml.LoadError, line string) (cause, fix string) {
	cause = err.Message
	unindented := strings.TrimLeft(line, " \t")
	indent := strings.TrimSuffix(line, unindented)
	hasPlaceholder := strings.Contains(line, "${") || strings.Contains(line, "/{")

	switch {
	case err.Stage == yaml.ReaderStage:
		return cause, "save the file as UTF-8 text"
	case strings.Contains(cause, "anchor") || strings.Contains(cause, "alias"):
		// The parser's message would quote the value.
		return "a value starts with * or &", "quote it"
	case strings.Contains(indent, "\t") || strings.Contains(cause, "tab"):
		return cause, "indent with spaces, not tabs"
	case strings.HasPrefix(line, "```"):
		return cause, "remove the ``` lines of Markdown"
	case strings.Contains(cause, "expected ','") && hasPlaceholder:
		return cause, `quote this value: inside [ ] and { }, write "${VAR}" and "/orders/{id}"`
	case strings.Contains(cause, "expected ','"):
		return cause, "close the bracket, or quote a value that holds a bracket, a comma or ': '"
	case strings.Contains(cause, "end of stream"):
		return cause, "close the quote"
	case strings.Contains(cause, "expected ':'"):
		return cause, "write name: value, with a space after the colon"
	case strings.Contains(cause, "mapping values"):
		return cause, "check the indentation and the space after each colon, or quote a value that holds ': '"
	default:
		return cause, "check the indentation, or quote a value that starts with a symbol"
	}
}
