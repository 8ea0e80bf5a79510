package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A value is a place in a YAML file. Its methods report what is wrong there and
// carry on, so that one run finds every problem. The zero value is absent.
type value struct {
	*loader
	file   string
	label  string // the setting's name, for messages
	node   *yaml.Node
	line   int
	secret bool // never shown in a message
}

func (v value) present() bool { return v.node != nil }

func (v value) failf(format string, args ...any) {
	if v.faulted[v.node] {
		return
	}
	v.faulted[v.node] = true
	v.report(v.file, max(v.line, 1), fmt.Sprintf(format, args...))
}

// reject reports why the value is of no use. It shows the value as written, so
// what a ${VAR} holds stays hidden.
func (v value) reject(why string) {
	const longest = 60
	if v.secret || v.node.Kind != yaml.ScalarNode || len(v.node.Value) > longest {
		v.failf("%s: %s", v.label, why)
	} else {
		v.failf("%s %q: %s", v.label, v.node.Value, why)
	}
}

func (v value) hidden() value {
	v.secret = true
	return v
}

func (v value) child(label string, node *yaml.Node, line int) value {
	if v.values++; v.values == maxValues {
		v.report(v.file, line, "there are more than 2,000,000 values, counting those that aliases repeat")
	}
	if node.Alias != nil {
		node = node.Alias
	}
	v.label, v.node, v.line = label, node, line
	return v
}

func isBlank(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) == 0 &&
		(node.Value == "" || node.Tag == "!!null")
}

func (v value) isText() bool { return v.node.Kind == yaml.ScalarNode }

var (
	variable     = regexp.MustCompile(`\$\$\{|\$\{(\w*)(\}?)`)
	bareVariable = regexp.MustCompile(`(^| )\$[A-Z_][A-Z\d_]*$`)
)

// text returns the value with each ${VAR} filled in and outer spaces removed.
func (v value) text() (text string, ok bool) {
	switch {
	case !v.isText():
		v.failf("%s takes a single value; quote it if it starts with { or [", v.label)
		return "", false
	case isBlank(v.node) || v.node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(v.node.Tag, "!!"):
		v.failf("%s has no value; remove it, or quote a value that starts with #, ! or &", v.label)
		return "", false
	case strings.IndexAny(v.node.Value, "“”‘’") == 0 && v.node.Style == 0:
		v.failf(`%s is in curly quotes; use straight ones (")`, v.label)
		return "", false
	case strings.Contains(v.node.Value, "$") && bareVariable.MatchString(v.node.Value):
		v.failf(`%s: write a variable with braces and quotes, as "${NAME}"`, v.label)
		return "", false
	case !strings.Contains(v.node.Value, "${"):
		return strings.TrimSpace(v.node.Value), true
	}
	ok = true
	text = variable.ReplaceAllStringFunc(v.node.Value, func(found string) string {
		parts := variable.FindStringSubmatch(found)
		content := os.Getenv(parts[1])
		switch {
		case found == "$${":
			return "${"
		case parts[1] == "" || parts[2] == "":
			v.failf("%s: write a variable as ${NAME}, and a plain ${ as $${", v.label)
			ok = false
		case strings.TrimSpace(content) == "":
			v.failf("%s: the environment variable %s is not set, or empty; export it first", v.label, parts[1])
			ok = false
		}
		return strings.TrimSpace(content)
	})
	return strings.TrimSpace(text), ok
}

// path returns the value as a file's path. A relative one starts from the
// folder of the file that names it.
func (v value) path() (string, bool) {
	path, ok := v.text()
	if ok && !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(v.file), path)
	}
	return path, ok
}

// content returns the file that the value names.
func (v value) content() ([]byte, bool) {
	path, ok := v.path()
	if !ok {
		return nil, false
	}
	content, err := v.readFile(path)
	if err != nil {
		v.reject("cannot read the file: " + err.Error())
	}
	return content, err == nil
}

// set parses the value into *to, if it is present.
func set[T any](to *T, v value, parse func(string) (T, error)) bool {
	if !v.present() {
		return false
	}
	text, ok := v.text()
	if !ok {
		return false
	}
	parsed, err := parse(text)
	if err != nil {
		v.reject(err.Error())
		return false
	}
	*to = parsed
	return true
}

// items returns the elements of a list. Anything else is a list of one.
func (v value) items() []value {
	switch {
	case !v.present() || v.values >= maxValues:
		return nil
	case v.node.Kind != yaml.SequenceNode:
		return []value{v}
	}
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.child(v.label, node, node.Line)
	}
	return items
}

// listOf parses each element of a list.
func listOf[T any](v value, parse func(string) (T, error)) []T {
	var list []T
	for _, item := range v.items() {
		var parsed T
		if set(&parsed, item, parse) {
			list = append(list, parsed)
		}
	}
	return list
}

// someOf is listOf for a list that would mean nothing if it were empty.
func someOf[T any](v value, parse func(string) (T, error)) []T {
	if v.present() && v.node.Kind == yaml.SequenceNode && len(v.node.Content) == 0 {
		v.reject("the list is empty; fill it or remove it")
	}
	return listOf(v, parse)
}

// entries returns the values of a mapping, each labelled with its name. Names
// that fold to the same text are duplicates.
func (v value) entries(fold func(string) string) []value {
	return v.mergedEntries(fold, 0)
}

func (v value) mergedEntries(fold func(string) string, depth int) []value {
	const deepestMerge = 16
	if !v.present() || v.values >= maxValues {
		return nil
	}
	if v.node.Kind != yaml.MappingNode || depth > deepestMerge {
		v.failf("%s takes name: value pairs, with a space after each colon", v.label)
		return nil
	}
	var entries, inherited []value
	lines := make(map[string]int, len(v.node.Content)/2)
	for pair := range slices.Chunk(v.node.Content, 2) {
		name := pair[0]
		entry := v.child(strings.TrimSpace(name.Value), pair[1], name.Line)
		switch first, repeated := lines[fold(entry.label)]; {
		case name.Tag == "!!merge":
			for _, source := range entry.items() {
				inherited = append(inherited, source.mergedEntries(fold, depth+1)...)
			}
		case v.node.Style&yaml.FlowStyle != 0 && isBlank(entry.node) && entry.node.Value == "":
			// The name is not shown: it may be the second half of a secret.
			entry.failf("%s: a part has no value; if a comma split a value, quote this value or make it a [list], and put a space after each colon", v.label)
			if len(entries) > 0 {
				v.faulted[entries[len(entries)-1].node] = true
			}
		case strings.HasPrefix(name.Value, "\u00a0"):
			entry.failf("the line is indented with no-break spaces; use plain ones")
		case repeated:
			entry.failf("%s is already given on line %d; keep one", entry.label, first)
		default:
			lines[fold(entry.label)] = name.Line
			entries = append(entries, entry)
		}
	}
	for _, entry := range inherited {
		if _, overridden := lines[fold(entry.label)]; !overridden {
			lines[fold(entry.label)] = entry.line
			entries = append(entries, entry)
		}
	}
	return entries
}

// settings are the values of a mapping whose names are ours.
type settings map[string]value

func (v value) settings(known ...string) settings {
	found := settings{}
	for _, entry := range v.entries(foldName) {
		if name := foldName(entry.label); slices.Contains(known, name) {
			entry.label = name
			found[name] = entry
		} else if fix := LikelyFix(name, known); strings.HasPrefix(fix, "did") || wordsOnly.MatchString(name) {
			entry.failf("%s has no setting %q; %s", v.label, entry.label, fix)
		} else { // it may be a key in the wrong place
			entry.failf("%s has no such setting; %s", v.label, fix)
		}
	}
	return found
}

var wordsOnly = regexp.MustCompile(`^[a-z_]{1,20}$`)

// given returns those of the named settings that are present.
func (s settings) given(names ...string) (values []value) {
	for _, name := range names {
		if s[name].present() {
			values = append(values, s[name])
		}
	}
	return values
}

var separators = strings.NewReplacer("-", "_", " ", "_")

func foldName(name string) string { return separators.Replace(strings.ToLower(name)) }

func asWritten(name string) string { return name }

// oneOf returns a parser for the words of choices.
func oneOf[T any](choices map[string]T) func(string) (T, error) {
	return func(text string) (chosen T, err error) {
		for word, choice := range choices {
			if foldName(word) == foldName(text) {
				return choice, nil
			}
		}
		return chosen, errors.New(LikelyFix(text, slices.Sorted(maps.Keys(choices))))
	}
}
