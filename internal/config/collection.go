package config

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// items returns the elements of a list. Anything else is a list of one.
func (v value) items() []value {
	switch {
	case !v.present() || v.valueCount >= maxValues:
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
		if parseInto(&parsed, item, parse) {
			list = append(list, parsed)
		}
	}
	return list
}

// nonEmptyListOf is listOf for a list that would mean nothing if it were empty.
func nonEmptyListOf[T any](v value, parse func(string) (T, error)) []T {
	v.rejectEmptyList()
	return listOf(v, parse)
}

func (v value) rejectEmptyList() {
	if v.present() && v.node.Kind == yaml.SequenceNode && !v.hasChildren() {
		v.reject("the list is empty; fill it or remove it")
	}
}

// entries returns the values of a mapping, each labelled with its name. Names
// that fold to the same text are duplicates.
func (v value) entries(fold func(string) string) []value {
	return v.mergedEntries(fold, 0)
}

// mergedEntries also follows YAML's merge key, <<. The mapping's own entries
// override the merged ones. depth counts the merges that led here.
func (v value) mergedEntries(fold func(string) string, depth int) []value {
	const deepestMerge = 16
	if !v.present() || v.valueCount >= maxValues {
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
		firstLine, repeated := lines[fold(entry.label)]
		inBraces := v.node.Style&yaml.FlowStyle != 0
		switch {
		case name.Tag == "!!merge":
			for _, source := range entry.items() {
				inherited = append(inherited, source.mergedEntries(fold, depth+1)...)
			}
		case inBraces && isBlank(entry.node) && entry.node.Value == "":
			// The name is not shown: it may be the second half of a secret.
			entry.failf("%s: a part has no value; if a comma split a value, leave it out of a number, or quote this value or make it a [list], and put a space after each colon", v.label)
			if len(entries) > 0 {
				// The entry before holds the first half, which needs no message of its own.
				previous := entries[len(entries)-1]
				v.hasProblem[previous.node] = true
			}
		case strings.HasPrefix(name.Value, "\u00a0"):
			entry.failf("the line is indented with no-break spaces; use plain ones")
		case repeated:
			entry.failf("%s is already given on line %d; keep one", entry.label, firstLine)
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

// settings are the values of a mapping whose names noren defines, by name.
// Looking up one that is not there gives an absent value.
type settings map[string]value

// settings returns the known settings of a mapping, and reports any others.
func (v value) settings(allowed properties) settings {
	known := allowed.names()
	found := settings{}
	for _, entry := range v.entries(foldName) {
		name := foldName(entry.label)
		if slices.Contains(known, name) {
			entry.label = name
			found[name] = entry
			continue
		}
		// An unknown name may be an API key in the wrong place, so it is shown only
		// if it looks like a setting.
		fix := LikelyFix(name, known)
		if closestName(name, known) != "" || wordsOnly.MatchString(name) {
			entry.failf("%s has no setting %q; %s", v.label, entry.label, fix)
		} else {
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

// foldName makes names compare alike whatever their case and separators.
func foldName(name string) string { return separators.Replace(strings.ToLower(name)) }

func asWritten(name string) string { return name }
