package apim

import (
	"regexp"
	"slices"
	"strings"
)

// isExpression reports whether text starts with a policy expression, which is C#
// inside @(...) or @{...}.
func isExpression(text string) bool {
	return strings.HasPrefix(text, "@(") || strings.HasPrefix(text, "@{")
}

// Brackets do not count inside C#'s strings, characters and comments. In a policy
// document, their quotes may be bare or escaped for XML.
var (
	literalOrCommentStart = regexp.MustCompile(`^(?:@?"|'|@?&quot;|&apos;|//|/\*)`)

	literalOrComment = regexp.MustCompile(`^(?s:` +
		`@"(?:[^"]|"")*"` + // a verbatim string
		`|"(?:[^"\\]|\\.)*"` + // a string
		`|'(?:[^'\\]|\\.)*'` + // a character
		`|@&quot;.*?&quot;` + // the same three with escaped quotes
		`|&quot;(?:[^\\]|\\.)*?&quot;` +
		`|&apos;(?:[^\\]|\\.)*?&apos;` +
		`|//[^\n]*` + // the two kinds of comment
		`|/\*.*?\*/` +
		`)`)
)

// expressionLength measures the @(...) or @{...} that text starts with.
func expressionLength(text string) (length int, closed bool) {
	depth := 0
	for i := len("@"); i < len(text); i++ {
		switch text[i] {
		case '(', '{':
			depth++
		case ')', '}':
			depth--
			if depth == 0 {
				return i + 1, true
			}
		case '"', '\'', '@', '&', '/':
			if !literalOrCommentStart.MatchString(text[i:]) {
				continue
			}
			skipped := literalOrComment.FindString(text[i:])
			if skipped == "" {
				return 0, false
			}
			i += len(skipped) - 1
		}
	}
	return 0, false
}

// maxExpressionBytes is far above the size of any expression that can be translated.
// It bounds the work spent on the others.
const maxExpressionBytes = 2000

// tokenPattern matches a string, a word, a two-character operator or any other character.
var tokenPattern = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\w+|&&|\|\||\?[?.]|[=!<>]=|\S`)

// An expression is the tokens of a C# expression.
type expression []string

// parseExpression reads @(CODE) or @{ return CODE; }. It returns nil if value is not
// an expression, or is too long.
func parseExpression(value string) expression {
	if len(value) > maxExpressionBytes || !isExpression(value) {
		return nil
	}
	code := strings.TrimPrefix(value, "@")
	tokens := expression(tokenPattern.FindAllString(code, -1))
	for i, token := range tokens {
		if token == "?." {
			tokens[i] = "." // either way, noren has its own rule for a value that is missing
		}
	}
	return tokens.withoutReturn().withoutParentheses()
}

// String joins the tokens, without spaces between them.
func (e expression) String() string { return strings.Join(e, "") }

// hasOperator reports whether the expression needs parentheses inside another.
func (e expression) hasOperator() bool {
	return slices.ContainsFunc([]string{"+", "?", "??", "==", "!=", "&&", "||"}, func(operator string) bool {
		return len(e.split(operator)) > 1
	})
}

// withoutReturn reduces "{ return CODE ; }" to CODE.
func (e expression) withoutReturn() expression {
	if len(e) <= 4 {
		return e
	}
	end := len(e) - 2
	opens := e[0] == "{" && e[1] == "return"
	closes := e[end] == ";" && e[end+1] == "}"
	if opens && closes {
		return e[2:end]
	}
	return e
}

// withoutParentheses drops any parentheses around the whole expression.
func (e expression) withoutParentheses() expression {
	for e.isParenthesized() {
		e = e[1 : len(e)-1]
	}
	return e
}

// isParenthesized reports whether the last token closes a parenthesis that the first
// opens, with something between them.
func (e expression) isParenthesized() bool {
	if len(e) <= 2 || e[0] != "(" {
		return false
	}
	depth := 0
	for i, token := range e {
		depth += depthChange(token)
		if depth == 0 {
			return i == len(e)-1
		}
	}
	return false
}

// split cuts the expression at an operator, wherever that is outside brackets.
func (e expression) split(operator string) (operands []expression) {
	depth := 0
	start := 0
	for i, token := range e {
		depth += depthChange(token)
		if depth == 0 && token == operator {
			operands = append(operands, e[start:i].withoutParentheses())
			start = i + 1
		}
	}
	return append(operands, e[start:].withoutParentheses())
}

func depthChange(token string) int {
	switch token {
	case "(", "[":
		return 1
	case ")", "]":
		return -1
	default:
		return 0
	}
}
