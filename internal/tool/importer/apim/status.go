package apim

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	firstStatus = 100
	lastStatus  = 599
)

// A statusTest is a condition on a response's status.
type statusTest func(status int) bool

// countedStatuses returns the ranges of statuses for which an
// increment-condition holds. It fails if that depends on anything else.
func countedStatuses(condition string) (ranges []string, ok bool) {
	tokens := expression{strings.ToLower(condition)} // a bare True or False
	if isExpression(condition) {
		tokens = parseExpression(condition)
	}
	holds := parseStatusTest(tokens)
	if holds == nil {
		return nil, false
	}
	for status := firstStatus; status <= lastStatus; status++ {
		if !holds(status) {
			continue
		}
		first := status
		for status < lastStatus && holds(status+1) {
			status++
		}
		ranges = append(ranges, formatStatusRange(first, status))
	}
	return ranges, true
}

func formatStatusRange(first, last int) string {
	if first == last {
		return strconv.Itoa(first)
	}
	return fmt.Sprintf("%d-%d", first, last)
}

// parseStatusTest returns nil for an expression that it does not understand. It tries
// the operators that bind most loosely first.
func parseStatusTest(e expression) statusTest {
	if operands := e.split("||"); len(operands) > 1 {
		return parseOperands(operands, true)
	}
	if operands := e.split("&&"); len(operands) > 1 {
		return parseOperands(operands, false)
	}
	if len(e) == 1 && (e[0] == "true" || e[0] == "false") {
		result := e[0] == "true"
		return func(int) bool { return result }
	}
	if len(e) > 1 && e[0] == "!" && e[1:].isParenthesized() {
		if negated := parseStatusTest(e[1:].withoutParentheses()); negated != nil {
			return func(status int) bool { return !negated(status) }
		}
	}
	return parseComparison(e)
}

// parseOperands returns nil if any is not understood. One operand whose result is
// decisive settles the whole: that is true for ||, and false for &&.
func parseOperands(operands []expression, decisive bool) statusTest {
	tests := make([]statusTest, len(operands))
	for i, operand := range operands {
		tests[i] = parseStatusTest(operand)
		if tests[i] == nil {
			return nil
		}
	}
	return func(status int) bool {
		for _, test := range tests {
			if test(status) == decisive {
				return decisive
			}
		}
		return !decisive
	}
}

var comparisons = map[string]func(a, b int) bool{
	"==": func(a, b int) bool { return a == b },
	"!=": func(a, b int) bool { return a != b },
	"<":  func(a, b int) bool { return a < b },
	"<=": func(a, b int) bool { return a <= b },
	">":  func(a, b int) bool { return a > b },
	">=": func(a, b int) bool { return a >= b },
}

// parseComparison reads a comparison of the status with a number, in either order.
func parseComparison(e expression) statusTest {
	const statusCode = "context.Response.StatusCode"
	for operator, compare := range comparisons {
		sides := e.split(operator)
		if len(sides) != 2 {
			continue
		}
		left := sides[0].String()
		right := sides[1].String()
		if bound, err := strconv.Atoi(right); err == nil && left == statusCode {
			return func(status int) bool { return compare(status, bound) }
		}
		if bound, err := strconv.Atoi(left); err == nil && right == statusCode {
			return func(status int) bool { return compare(bound, status) }
		}
	}
	return nil
}
