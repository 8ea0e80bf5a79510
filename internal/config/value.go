package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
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

// failf reports a problem at the value's line, unless the value already has one.
func (v value) failf(format string, args ...any) {
	if v.hasProblem[v.node] {
		return
	}
	v.hasProblem[v.node] = true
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

// asSecret returns the value marked so that no message shows it or its children.
func (v value) asSecret() value {
	v.secret = true
	return v
}

// child returns the value at node, which lies inside v. It follows an alias.
func (v value) child(label string, node *yaml.Node, line int) value {
	v.valueCount++
	if v.valueCount == maxValues {
		v.report(v.file, line, "there are more than 2,000,000 values, counting those that aliases repeat")
	}
	if node.Alias != nil {
		node = node.Alias
	}
	v.label = label
	v.node = node
	v.line = line
	return v
}

// isBlank reports whether node is null or left empty. A quoted "" is not blank.
func isBlank(node *yaml.Node) bool {
	quoted := node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
	if node.Kind != yaml.ScalarNode || quoted {
		return false
	}
	return node.Value == "" || node.Tag == "!!null"
}

// hasCustomTag reports whether YAML took an unquoted text such as !abc for a tag.
func hasCustomTag(node *yaml.Node) bool {
	return node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!")
}

// hasChildren reports whether the value is a list or a mapping with something in it.
func (v value) hasChildren() bool { return len(v.node.Content) > 0 }

func (v value) isScalar() bool { return v.node.Kind == yaml.ScalarNode }

var (
	variable     = regexp.MustCompile(`\$\$\{|\$\{(\w*)(\}?)`)
	bareVariable = regexp.MustCompile(`(^| )\$[A-Z_][A-Z\d_]*$`)
)

// text returns the value with each ${VAR} filled in and outer spaces removed.
func (v value) text() (text string, ok bool) {
	switch {
	case !v.isScalar():
		v.failf("%s takes a single value; quote it if it starts with { or [", v.label)
		return "", false
	case isBlank(v.node) || hasCustomTag(v.node):
		v.failf("%s has no value; remove it, or quote a value that starts with #, ! or &", v.label)
		return "", false
	case strings.IndexAny(v.node.Value, "“”‘’") == 0 && v.node.Style == 0:
		v.failf(`%s is in curly quotes; use straight ones (")`, v.label)
		return "", false
	case strings.Contains(v.node.Value, "$") && bareVariable.MatchString(v.node.Value):
		v.failf(`%s: write a variable with braces and quotes, as "${NAME}"`, v.label)
		return "", false
	case strings.Contains(v.node.Value, "${"):
		return v.expandVariables()
	default:
		return strings.TrimSpace(v.node.Value), true
	}
}

func (v value) namesUnsetVariable() bool {
	groups := variable.FindStringSubmatch(v.node.Value)
	return groups != nil && groups[1] != "" && os.Getenv(groups[1]) == ""
}

func (v value) expandVariables() (text string, ok bool) {
	ok = true
	text = variable.ReplaceAllStringFunc(v.node.Value, func(found string) string {
		if found == "$${" {
			return "${"
		}
		groups := variable.FindStringSubmatch(found)
		name := groups[1]
		closed := groups[2] != ""
		content := strings.TrimSpace(os.Getenv(name))
		switch {
		case name == "" || !closed:
			v.failf("%s: write a variable as ${NAME}, and a plain ${ as $${", v.label)
			ok = false
		case content == "":
			v.failf("%s: the environment variable %s is not set, or empty; export it first", v.label, name)
			ok = false
		}
		return content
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

// parseInto parses the value into *to, and reports whether it did. An absent or
// invalid value leaves *to as it was.
func parseInto[T any](to *T, v value, parse func(string) (T, error)) bool {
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
