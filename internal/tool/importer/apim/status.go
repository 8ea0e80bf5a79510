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
		return parseOperands(operands, or)
	}
	if operands := e.split("&&"); len(operands) > 1 {
		return parseOperands(operands, and)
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

// parseOperands joins the operands' tests with combine. It returns nil if any is not understood.
func parseOperands(operands []expression, combine func(a, b statusTest) statusTest) statusTest {
	var combined statusTest
	for _, operand := range operands {
		test := parseStatusTest(operand)
		switch {
		case test == nil:
			return nil
		case combined == nil:
			combined = test
		default:
			combined = combine(combined, test)
		}
	}
	return combined
}

func or(a, b statusTest) statusTest {
	return func(status int) bool { return a(status) || b(status) }
}

func and(a, b statusTest) statusTest {
	return func(status int) bool { return a(status) && b(status) }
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
