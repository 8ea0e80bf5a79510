package logread

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// A Format is an nginx log_format.
type Format struct {
	pattern *regexp.Regexp
	names   []string // of the variables, one for each group of the pattern
}

var (
	formatVariable  = regexp.MustCompile(`\$(\w+)|\$\{(\w+)\}`)
	formatDirective = regexp.MustCompile(`^\s*(log_format\s+\w+\s+(escape=\w+\s+)?)?('[^']*'\s*)+;?\s*$`)
	quotedString    = regexp.MustCompile(`'([^']*)'`)
)

// ParseFormat reads the string of a log_format, or the whole directive.
func ParseFormat(text string) (*Format, error) {
	if formatDirective.MatchString(text) {
		text = joinQuotedStrings(text)
	}
	text = strings.ReplaceAll(strings.TrimSpace(text), `\t`, "\t")

	f := &Format{}
	literals := formatVariable.Split(text, -1) // one before each variable, and one after the last
	var pattern strings.Builder
	for i, match := range formatVariable.FindAllStringSubmatch(text, -1) {
		name := strings.ToLower(match[1] + match[2]) // from either $name or ${name}
		f.names = append(f.names, name)
		pattern.WriteString(regexp.QuoteMeta(literals[i]))
		pattern.WriteString(valuePattern(name))
	}
	if !f.hasRequiredVariables() {
		return nil, errors.New("it needs $remote_addr, a time such as $time_local, and $request or $request_uri; put it in single quotes, or the shell takes the variables out")
	}
	pattern.WriteString(regexp.QuoteMeta(literals[len(literals)-1]))

	var err error
	f.pattern, err = regexp.Compile("^" + pattern.String() + "$")
	return f, err
}

func joinQuotedStrings(directive string) string {
	var joined strings.Builder
	for _, match := range quotedString.FindAllStringSubmatch(directive, -1) {
		joined.WriteString(match[1])
	}
	return joined.String()
}

// valuePattern returns the group that matches the value of a variable.
func valuePattern(name string) string {
	if name == "time_local" {
		return `(\S+ \S+?)` // its own space must not be taken for a separator
	}
	return `((?:\\.|.)*?)` // as little as possible, but never half of an escape
}

func (f *Format) hasRequiredVariables() bool {
	hasTime := f.hasAny("msec", "time_iso8601", "time_local")
	hasTarget := f.hasAny("request", "request_uri", "uri")
	return hasTime && hasTarget && f.hasAny("remote_addr")
}

func (f *Format) hasAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(f.names, name) })
}

func (f *Format) parse(line string, e *Entry) error {
	values := f.pattern.FindStringSubmatch(line)
	if values == nil {
		return errors.New("it does not fit --format")
	}
	found := make(fields, len(f.names))
	for i, name := range f.names {
		found[name] = values[i+1]
	}
	return e.fill(found)
}
