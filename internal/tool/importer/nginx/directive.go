package nginx

import (
	"fmt"
	"slices"
	"strings"
)

// A directive is one statement, with the statements of its block if it has one.
type directive struct {
	file string
	line int
	name string
	args []string
	body []*directive
}

// arg returns "" if the argument is missing, or if d is nil.
func (d *directive) arg(i int) string {
	if d == nil || i >= len(d.args) {
		return ""
	}
	return d.args[i]
}

// lastArg returns "" if there is none, or if d is nil.
func (d *directive) lastArg() string {
	if d == nil || len(d.args) == 0 {
		return ""
	}
	return d.args[len(d.args)-1]
}

func (d *directive) hasArg(arg string) bool { return slices.Contains(d.args, arg) }

// hasOption reports whether an argument is NAME=VALUE, with another value than the default.
func (d *directive) hasOption(name, defaultValue string) bool {
	return slices.ContainsFunc(d.args, func(arg string) bool {
		value, ok := strings.CutPrefix(arg, name+"=")
		return ok && value != defaultValue
	})
}

// String returns the directive's name and arguments.
func (d *directive) String() string {
	words := append([]string{d.name}, d.args...)
	return strings.Join(words, " ")
}

// position returns "FILE:LINE".
func (d *directive) position() string { return fmt.Sprintf("%s:%d", d.file, d.line) }
