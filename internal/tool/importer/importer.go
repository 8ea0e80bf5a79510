// Package importer holds what the translators of other products' limits share: the
// report on a translation (importer.go), and the means to write a config (yaml.go,
// condition.go).
package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Kind says what a note costs the user. The report lists them in this order.
type Kind int

// The kinds. All but Remark make an import fail.
const (
	Lost    Kind = iota // a limit is not in the config
	Unread              // some input could not be read, and may hold limits
	Changed             // a limit is there, but counts differently
	Serving             // the config would serve in a way that breaks or exposes something
	Remark              // a difference that does neither
)

var headings = [...]string{
	Lost:    "Lost limits",
	Unread:  "Not read, and may hold limits",
	Changed: "Changed limits",
	Serving: "Would break or expose something",
	Remark:  "Remarks",
}

// A Note is about something that is not translated exactly.
type Note struct {
	Kind    Kind
	File    string
	Line    int
	Subject string // the directive or policy; it may be empty
	Cause   string // notes with the same one are folded together
}

func (n Note) position() string { return fmt.Sprintf("%s:%d", n.File, n.Line) }

// String returns "FILE:LINE: SUBJECT: CAUSE".
func (n Note) String() string {
	if n.Subject == "" {
		return n.position() + ": " + n.Cause
	}
	return n.position() + ": " + n.Subject + ": " + n.Cause
}

// A Result is a translation.
type Result struct {
	YAML       string // without the report
	Found      int    // the limits in the input
	Translated int    // those of them that are in the config, changed or not
	Notes      []Note

	noted map[Note]bool
}

// Add adds a note, unless the result has it already.
func (r *Result) Add(n Note) {
	if r.noted == nil {
		r.noted = map[Note]bool{}
	}
	if !r.noted[n] {
		r.noted[n] = true
		r.Notes = append(r.Notes, n)
	}
}

// Failed reports whether the user has anything to settle before the config is fit for use.
func (r *Result) Failed() bool {
	return slices.ContainsFunc(r.Notes, func(n Note) bool { return n.Kind != Remark })
}

// String returns the config, with the report as its opening comment.
func (r *Result) String() string {
	var text strings.Builder
	for _, line := range r.Report() {
		text.WriteString("# " + line + "\n")
	}
	return text.String() + "\n" + r.YAML
}

// Report returns the lines that tell how many limits were translated, and what differs.
func (r *Result) Report() []string {
	lines := []string{r.headline()}
	notes := slices.Clone(r.Notes)
	slices.SortStableFunc(notes, func(a, b Note) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	for kind, heading := range headings {
		groups := fold(notes, Kind(kind))
		if len(groups) > 0 {
			lines = append(lines, heading+":")
			lines = append(lines, describeGroups(groups)...)
		}
	}
	for i, line := range lines {
		lines[i] = OneLine(line)
	}
	return lines
}

func (r *Result) headline() string {
	if r.Found == 1 {
		return fmt.Sprintf("%d of 1 limit translated.", r.Translated)
	}
	return fmt.Sprintf("%d of %d limits translated.", r.Translated, r.Found)
}

// fold groups the notes of one kind by their cause. Each lost limit stands alone.
func fold(notes []Note, kind Kind) (groups [][]Note) {
	groupByCause := map[string]int{}
	for _, n := range notes {
		if n.Kind != kind {
			continue
		}
		if i, ok := groupByCause[n.Cause]; ok && kind != Lost {
			groups[i] = append(groups[i], n)
			continue
		}
		groupByCause[n.Cause] = len(groups)
		groups = append(groups, []Note{n})
	}
	return groups
}

// These bounds keep the report within the size that a config may have.
const (
	maxGroups = 1000
	maxPlaces = 20
)

func describeGroups(groups [][]Note) (lines []string) {
	for i, group := range groups {
		if i == maxGroups {
			return append(lines, fmt.Sprintf("  and %d more", len(groups)-i))
		}
		lines = append(lines, "  "+group[0].String())
		if len(group) > 1 {
			lines = append(lines, "    also "+describePlaces(group))
		}
	}
	return lines
}

// describePlaces lists where the notes after the first are. It repeats no file or subject.
func describePlaces(group []Note) string {
	var places []string
	for i, n := range group[1:] {
		if i == maxPlaces {
			places = append(places, fmt.Sprintf("and %d more", len(group)-1-i))
			break
		}
		previous := group[i]
		place := n.position()
		if n.File == previous.File {
			place = fmt.Sprintf("line %d", n.Line)
		}
		if n.Subject != previous.Subject {
			place += " (" + n.Subject + ")"
		}
		places = append(places, place)
	}
	return strings.Join(places, ", ")
}
