// Package explain tells how a configuration treats one request.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/compile"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/request"
)

// An Explanation is what would become of a request if no limit had been used.
type Explanation struct {
	Method   string   `json:"method"`
	Host     string   `json:"host"`
	Path     string   `json:"path"`
	IP       string   `json:"ip"`
	Client   string   `json:"client"`
	Group    string   `json:"group"`
	User     string   `json:"user"`
	Plan     string   `json:"plan"`
	Route    string   `json:"route"`
	Upstream string   `json:"upstream"`
	Status   int      `json:"status"` // 0 if the request is forwarded
	Outcome  string   `json:"outcome"`
	Limits   []Limit  `json:"limits"`
	Notices  []string `json:"notices,omitempty"`
}

// A Limit is how one limit treats the request.
type Limit struct {
	Name    string `json:"name"`
	Applies bool   `json:"applies"`
	DryRun  bool   `json:"dry_run"`
	Key     string `json:"key,omitempty"`
	Allows  string `json:"allows,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

// Request runs r through the engine, on an empty store.
func Request(ctx context.Context, c *config.Config, r *request.Request) (*Explanation, error) {
	var notices []string
	sources := compile.Sources{}.For(c, func(what string, cause error) {
		notice := fmt.Sprintf("%s Cause: %v.", what, cause)
		if !slices.Contains(notices, notice) {
			notices = append(notices, notice)
		}
	})
	defer sources.Close()
	rules, err := compile.Rules(c, sources)
	if err != nil {
		return nil, err
	}
	v, notes := engine.New(rules, noren.NewMemoryStore(noren.MemoryOptions{})).Explain(ctx, r)
	defer func() { _ = v.Finish(ctx, &engine.Outcome{}) }()
	if c.HasGateway() {
		v.RefuseEcho()
	}
	s := &v.Subject
	e := &Explanation{
		Method: s.Method, Host: s.Host, Path: s.Path.Sent, IP: s.Addr.String(),
		Client: s.Caller.Client, Group: s.Caller.Group, User: s.Caller.User, Plan: s.Caller.Plan, Notices: notices,
		Limits: make([]Limit, len(notes)),
	}
	for i, note := range notes {
		e.Limits[i] = Limit{Name: note.Limit.Name, Applies: note.Numbers != nil, DryRun: note.Limit.DryRun, Key: note.Key, Reason: note.Reason}
		if note.Numbers != nil {
			e.Limits[i].Allows = c.Limits[i].Allows(note.Numbers)
		}
	}

	upstream, prefix := c.Upstream, ""
	if i := slices.Index(rules.Routes, s.Route); i >= 0 {
		e.Route = cmp.Or(s.Route.Name, fmt.Sprintf("number %d", i+1))
		upstream, prefix = c.Routes[i].Upstream, c.Routes[i].StripPrefix
	}
	staysInside := true
	if upstream != nil {
		e.Upstream = config.Origin(upstream)
		_, staysInside = request.Rebase(s.Path.Sent, prefix, upstream.EscapedPath())
	}
	switch {
	case v.Status == http.StatusOK || v.Status == http.StatusNoContent:
		e.Status, e.Outcome = v.Status, "The gateway answers at the usage path."
	case v.Status != 0:
		e.Status, e.Outcome = v.Status, v.Detail()
	case !c.HasGateway():
		e.Outcome = "Your proxy is told to let it pass while its limits have room."
	case upstream == nil:
		e.Status, e.Outcome = http.StatusNotFound, "No route takes this request."
	case !staysInside:
		e.Status, e.Outcome = http.StatusBadRequest, request.ClimbsOut
	default:
		e.Outcome = "Forwarded to " + e.Upstream + " while its limits have room."
	}
	return e, nil
}

// Print writes the explanation for a person.
func (e *Explanation) Print(w io.Writer) error {
	var caller []string
	for _, part := range [][2]string{{"client", e.Client}, {"group", e.Group}, {"user", e.User}, {"plan", e.Plan}} {
		if part[1] != "" {
			caller = append(caller, part[0]+" "+part[1])
		}
	}
	outcome := e.Outcome
	if e.Status != 0 {
		outcome = fmt.Sprintf("%d. %s", e.Status, outcome)
	}
	lines := []string{
		"Request\t" + e.Method + " " + e.Host + e.Path,
		"Address\t" + e.IP,
		"Caller\t" + strings.Join(caller, ", "),
		"Route\t" + cmp.Or(e.Route, "none"),
		"Outcome\t" + outcome,
		"",
	}
	for _, limit := range e.Limits {
		switch {
		case !limit.Applies:
			lines = append(lines, fmt.Sprintf("%s\tdoes not count\t%s", limit.Name, limit.Reason))
		case limit.DryRun:
			lines = append(lines, fmt.Sprintf("%s\tdry run\t%s: %s", limit.Name, limit.Key, limit.Allows))
		default:
			lines = append(lines, fmt.Sprintf("%s\tcounts\t%s: %s", limit.Name, limit.Key, limit.Allows))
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
