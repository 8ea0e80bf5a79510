package explain

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// Print writes the explanation for a person.
func (e *Explanation) Print(w io.Writer) error {
	outcome := e.Outcome
	if e.Status != 0 {
		outcome = fmt.Sprintf("%d. %s", e.Status, outcome)
	}
	lines := []string{
		"Request\t" + e.Method + " " + e.Host + e.Path,
		"Address\t" + e.IP,
		"Caller\t" + e.callerText(),
	}
	if e.Model != "" {
		lines = append(lines, "Model\t"+e.Model)
	}
	lines = append(lines, "Route\t"+cmp.Or(e.Route, "none"))
	if e.Capacity != "" {
		lines = append(lines, "Capacity\t"+e.Capacity)
	}
	lines = append(lines, "Outcome\t"+outcome, "")
	for _, result := range e.Limits {
		lines = append(lines, result.row())
		if result.Reserves != "" {
			lines = append(lines, "\treserves\t"+result.Reserves)
		}
	}
	if len(e.Notices) > 0 && len(e.Limits) > 0 {
		lines = append(lines, "")
	}
	lines = append(lines, e.Notices...)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, strings.Join(lines, "\n")+"\n"); err != nil {
		return err
	}
	return table.Flush()
}

func (e *Explanation) callerText() string {
	var parts []string
	if e.Client != "" {
		parts = append(parts, "client "+e.Client)
	}
	if e.Group != "" {
		parts = append(parts, "group "+e.Group)
	}
	if e.User != "" {
		parts = append(parts, "user "+e.User)
	}
	if e.Plan != "" {
		parts = append(parts, "plan "+e.Plan)
	}
	return strings.Join(parts, ", ")
}

func (r RuleResult) row() string {
	switch {
	case !r.Applies:
		return fmt.Sprintf("%s\tdoes not count\t%s", r.Name, r.Reason)
	case r.DryRun:
		return fmt.Sprintf("%s\tdry run\t%s: %s", r.Name, r.Key, r.Allows)
	default:
		return fmt.Sprintf("%s\tcounts\t%s: %s", r.Name, r.Key, r.Allows)
	}
}
