package apim

import (
	"regexp"
	"strconv"
)

// variables holds the code that computes each context variable whose value is known.
type variables map[string]string

// maxVariables bounds what each branch of a <choose> copies.
const maxVariables = 200

func (v variables) set(name, value string) {
	code := strconv.Quote(value)
	if isExpression(value) {
		e := v.parse(value)
		code = e.String()
		if e.hasOperator() {
			code = "(" + code + ")"
		}
	}
	delete(v, name)
	if code != "" && !hasNamedValue(value) && len(v) < maxVariables {
		v[name] = code
	}
}

// variableUse matches a variable with its cast, in code without spaces, and captures its name.
var variableUse = regexp.MustCompile(`\(\(Jwt\)` + variablePattern + `\)|(?:\((?:[sS]tring|int|bool)\))?` + variablePattern)

const variablePattern = `context\.Variables(?:\["([^"]+)"\]|\.GetValueOrDefault(?:<\w+>)?\("([^"]+)"(?:,(?:"[^"]*"|\w+))?\))(?:as[sS]tring)?`

// parse is like parseExpression, but puts each known variable's code in its place.
func (v variables) parse(value string) expression {
	code := variableUse.ReplaceAllStringFunc(parseExpression(value).String(), func(use string) string {
		for _, name := range variableUse.FindStringSubmatch(use)[1:] {
			if code := v[name]; name != "" && code != "" {
				return code
			}
		}
		return use
	})
	if code == "" {
		return nil
	}
	return parseExpression("@(" + code + ")")
}

// constant returns the number or word that value stands for, as 5 for "@(5)". It returns
// any other value as it is.
func (v variables) constant(value string) string {
	if tokens := v.parse(value); len(tokens) == 1 {
		return tokens[0]
	}
	return value
}
