package apim

import (
	"regexp"
	"strings"
)

func isExpression(text string) bool {
	return strings.HasPrefix(text, "@(") || strings.HasPrefix(text, "@{")
}

// opaque matches the parts of C# in which brackets do not count: strings and
// characters, with bare or escaped quotes, and comments.
var opaque = regexp.MustCompile(`^(?s:@"(?:[^"]|"")*"|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'` +
	`|@&quot;.*?&quot;|&quot;(?:[^\\]|\\.)*?&quot;|&apos;(?:[^\\]|\\.)*?&apos;|//[^\n]*|/\*.*?\*/)`)

var opaqueStart = regexp.MustCompile(`^(?:@?"|'|@?&quot;|&apos;|//|/\*)`)

// expressionLength measures the @(...) or @{...} that text starts with.
func expressionLength(text string) (length int, closed bool) {
	depth := 0
	for length = 1; length < len(text); length++ {
		switch text[length] {
		case '(', '{':
			depth++
		case ')', '}':
			if depth--; depth == 0 {
				return length + 1, true
			}
		case '"', '\'', '@', '&', '/':
			if opaqueStart.MatchString(text[length:]) {
				skipped := opaque.FindString(text[length:])
				if skipped == "" {
					return 0, false
				}
				length += len(skipped) - 1
			}
		}
	}
	return 0, false
}

// maxExpression is far above any expression that can be translated, and bounds
// the work spent on the others.
const maxExpression = 2000

var token = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\w+|&&|\|\||\?\?|[=!<>]=|\S`)

// Code is the tokens of a C# expression.
type code []string

// parseCode reads @(CODE) or @{ return CODE; }. For anything else it returns nil.
func parseCode(value string) code {
	if len(value) > maxExpression || !isExpression(value) {
		return nil
	}
	c := code(token.FindAllString(value[1:], -1))
	if last := len(c) - 1; last > 3 && c[0] == "{" && c[1] == "return" && c[last-1] == ";" && c[last] == "}" {
		c = c[2 : last-1]
	}
	return c.unwrapped()
}

// String spells the code without spaces between its tokens.
func (c code) String() string { return strings.Join(c, "") }

// unwrapped drops the parentheses around the whole.
func (c code) unwrapped() code {
	for len(c) > 2 && c[0] == "(" {
		depth := 0
		for i, t := range c {
			if depth += nesting(t); (depth == 0) != (i == len(c)-1) {
				return c
			}
		}
		c = c[1 : len(c)-1]
	}
	return c
}

// split cuts the code at an operator, wherever that is outside brackets.
func (c code) split(operator string) (operands []code) {
	depth, start := 0, 0
	for i, t := range c {
		if depth += nesting(t); depth == 0 && t == operator {
			operands, start = append(operands, c[start:i].unwrapped()), i+1
		}
	}
	return append(operands, c[start:].unwrapped())
}

func nesting(token string) int {
	switch token {
	case "(", "[":
		return 1
	case ")", "]":
		return -1
	}
	return 0
}

// constant returns the 5 of "5" and of "@(5)".
func constant(value string) string {
	if c := parseCode(value); len(c) == 1 {
		return c[0]
	}
	return value
}
