package logread

import (
	"errors"
	"regexp"
	"strings"
)

// A Format is what the user has said of a log's lines, in the words of nginx's log_format.
// It has one of its two fields.
type Format struct {
	template *template

	// variables gives, by their plain names, the variables that members of JSON stand for.
	variables map[string]string
}

var (
	formatDirective = regexp.MustCompile(`^\s*(log_format\s+\w+\s+(escape=\w+\s+)?((` + quotedString.String() + `)\s*)+|('[^']*'\s*)+);?\s*$`)
	quotedString    = regexp.MustCompile(`'([^']*)'|"((?:[^"\\]|\\.)*)"`)
	bareVariable    = regexp.MustCompile(`("\s*:\s*)(\$\w+)`)
)

// ParseFormat reads the string of a log_format, or the whole directive. One that is a JSON
// object only has to name the members that are not recognised anyway, in any order.
func ParseFormat(text string) (*Format, error) {
	if formatDirective.MatchString(text) {
		text = joinQuotedStrings(text)
	}
	text = strings.ReplaceAll(strings.TrimSpace(text), `\t`, "\t")
	if variables := variablesOfMembers(text); len(variables) > 0 {
		return &Format{variables: variables}, nil
	}

	t := newTemplate(text)
	if !t.layout.hasTime() || !t.layout.hasAddress() || !t.layout.hasRequest() {
		return nil, errors.New("it needs $remote_addr, a time such as $time_local, and $request or $request_uri; put it in single quotes, or the shell takes the variables out")
	}
	return &Format{template: t}, nil
}

func joinQuotedStrings(directive string) string {
	var joined strings.Builder
	for _, match := range quotedString.FindAllStringSubmatch(directive, -1) {
		joined.WriteString(match[1] + strings.ReplaceAll(match[2], `\"`, `"`))
	}
	return joined.String()
}

// variablesOfMembers returns nil unless format is a JSON object in which every variable
// is a member's whole value.
func variablesOfMembers(format string) map[string]string {
	members, err := flatten(bareVariable.ReplaceAllString(format, `$1"$2"`))
	if err != nil {
		return nil
	}
	variables := map[string]string{}
	for _, m := range members {
		value := joinedVariables.Replace(m.value)
		switch variablePattern.FindString(value) {
		case "":
		case value:
			variables[plainName(m.name)] = strings.Trim(value, "${}")
		default:
			return nil
		}
	}
	return variables
}

// rename gives members the names of their variables. Any other member that would be taken
// for the same fact loses its name.
func (f *Format) rename(names []string) []string {
	if len(f.variables) == 0 {
		return names
	}
	renamed := make([]string, len(names))
	for i, name := range names {
		renamed[i] = f.variables[plainName(name)]
	}
	named, guessed := newLayout(renamed), newLayout(names)
	isOverruled := make([]bool, len(names))
	for _, fields := range sameFacts {
		if !named.hasAny(fields...) {
			continue
		}
		for _, overruled := range fields {
			for _, column := range guessed.columns[overruled] {
				_, isHeader := requestHeaderOf(names[column])
				isOverruled[column] = !isHeader
			}
		}
	}
	for i, name := range names {
		if renamed[i] == "" && !isOverruled[i] {
			renamed[i] = name
		}
	}
	return renamed
}

// sameFacts groups the fields that can stand in for each other.
var sameFacts = [][]field{
	{arrivalTime, endTime}, {address, addressAndPort}, {requestLine, target, path},
	{seconds, milliseconds, nanoseconds, durationWithUnit},
	{method}, {query}, {host}, {user}, {status}, {bytesSent}, {bytesReceived}, {cost},
}
