// Package importer holds what the translators of other products' limits share.
package importer

import (
	"fmt"
	"strings"
	"unicode"
)

// A Gap is something that could not be translated exactly.
type Gap struct {
	File string
	Line int
	What string // a sentence that names the cause
}

// String returns "file:line: what", on one line.
func (g Gap) String() string { return OneLine(fmt.Sprintf("%s:%d: %s", g.File, g.Line, g.What)) }

// A Result is a translation.
type Result struct {
	YAML string // without the gaps
	Gaps []Gap
}

// String returns the config, with its gaps listed at the top.
func (r Result) String() string {
	if len(r.Gaps) == 0 {
		return r.YAML
	}
	var text strings.Builder
	text.WriteString("# NOT TRANSLATED. Settle these before you use this config:\n")
	for _, gap := range r.Gaps {
		text.WriteString("#   " + gap.String() + "\n")
	}
	return text.String() + "\n" + r.YAML
}

// OneLine makes imported text safe in a comment and on a terminal.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
