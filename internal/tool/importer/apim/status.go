package apim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const firstStatus, lastStatus = 100, 599

type statusTest func(status int) bool

// countedStatuses returns the ranges of statuses for which an
// increment-condition holds. It fails if that depends on anything else.
func countedStatuses(condition string) (ranges []string, ok bool) {
	c := parseCode(condition)
	if !isExpression(condition) {
		c = code{strings.ToLower(condition)}
	}
	holds := parseStatusTest(c)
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
		if first == status {
			ranges = append(ranges, strconv.Itoa(status))
		} else {
			ranges = append(ranges, fmt.Sprintf("%d-%d", first, status))
		}
	}
	return ranges, true
}

// parseStatusTest returns nil for code that it does not understand.
func parseStatusTest(c code) statusTest {
	for _, operator := range []string{"||", "&&"} {
		operands := c.split(operator)
		if len(operands) == 1 {
			continue
		}
		tests := make([]statusTest, len(operands))
		for i, operand := range operands {
			if tests[i] = parseStatusTest(operand); tests[i] == nil {
				return nil
			}
		}
		decisive := operator == "||"
		return func(status int) bool {
			return decisive == slices.ContainsFunc(tests, func(test statusTest) bool { return test(status) == decisive })
		}
	}
	if len(c) == 1 && (c[0] == "true" || c[0] == "false") {
		return func(int) bool { return c[0] == "true" }
	}
	if len(c) > 1 && c[0] == "!" && len(c[1:].unwrapped()) < len(c[1:]) {
		if negated := parseStatusTest(c[1:].unwrapped()); negated != nil {
			return func(status int) bool { return !negated(status) }
		}
	}
	return parseComparison(c)
}

var comparisons = map[string]func(a, b int) bool{
	"==": func(a, b int) bool { return a == b },
	"!=": func(a, b int) bool { return a != b },
	"<":  func(a, b int) bool { return a < b },
	"<=": func(a, b int) bool { return a <= b },
	">":  func(a, b int) bool { return a > b },
	">=": func(a, b int) bool { return a >= b },
}

func parseComparison(c code) statusTest {
	const statusCode = "context.Response.StatusCode"
	for operator, compare := range comparisons {
		sides := c.split(operator)
		if len(sides) != 2 {
			continue
		}
		left, right := sides[0].String(), sides[1].String()
		if bound, err := strconv.Atoi(right); err == nil && left == statusCode {
			return func(status int) bool { return compare(status, bound) }
		}
		if bound, err := strconv.Atoi(left); err == nil && right == statusCode {
			return func(status int) bool { return compare(bound, status) }
		}
	}
	return nil
}
