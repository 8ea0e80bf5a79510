// Package nginx translates the limits of an nginx configuration, and the
// routing that they depend on, into a noren config.
//
// The files are parsed into directives (syntax.go, include.go) and arranged in blocks
// (block.go). Locations become routes (route.go), limit_req and limit_conn become
// limits (limit.go), and the result is written as YAML (render.go).
package nginx

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/importer"
)

// Import translates whole configurations, or parts of an http or server block.
// The upstream, which may be empty, takes the requests that nginx does not proxy.
func Import(paths []string, upstream string) (importer.Result, error) {
	return translate(disk{}, paths, upstream)
}

// A translator holds what has been read from nginx's files, and the config that is
// being made of it.
type translator struct {
	fallbackUpstream string // for the requests that nginx does not proxy

	zones             map[string]*zone
	variables         map[string]*directive // the geo or map block that defines each
	upstreams         map[string]*directive
	servers           []*block
	ignoredDirectives map[string]bool // by name

	output
	gaps     []importer.Gap
	reported map[importer.Gap]bool
}

func newTranslator(fallbackUpstream string) *translator {
	return &translator{
		fallbackUpstream:  fallbackUpstream,
		zones:             map[string]*zone{},
		variables:         map[string]*directive{},
		upstreams:         map[string]*directive{},
		ignoredDirectives: map[string]bool{},
		reported:          map[importer.Gap]bool{},
	}
}

func translate(files fileSystem, paths []string, upstream string) (importer.Result, error) {
	if len(paths) == 0 {
		return importer.Result{}, errors.New("there is no file to import")
	}
	if upstream != "" {
		if _, err := config.ParseUpstream(upstream); err != nil {
			return importer.Result{}, fmt.Errorf("--upstream: %w", err)
		}
	}
	t := newTranslator(upstream)
	directives, err := t.load(files, paths)
	if err != nil {
		return importer.Result{}, err
	}
	start := &directive{file: paths[0], line: 1} // where gaps about the whole config are reported
	t.readHTTP(start, directives)
	servers, defaultServer := t.chooseListener()
	t.addRoutes(servers, defaultServer)
	t.addTrustedProxies()
	t.addLimits()
	if len(t.limits) == 0 && len(t.gaps) == 0 {
		t.addGap(start, "no limit_req or limit_conn applies to any request; name the files that hold them too")
	}

	text := t.render()
	if _, err := config.Parse("noren.yaml", []byte(text)); err != nil {
		t.addGap(start, "nothing is translated, because the result would not be a valid config: %v", err)
		text = "upstream: " + placeholderUpstream + "\nlimits: []\n"
	}
	slices.SortStableFunc(t.gaps, func(a, b importer.Gap) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return importer.Result{YAML: text, Gaps: t.gaps}, nil
}

// addGap reports a directive that cannot be translated exactly. It does so once for each
// cause, however many locations inherit the directive.
func (t *translator) addGap(at *directive, format string, args ...any) {
	gap := importer.Gap{File: at.file, Line: at.line, What: fmt.Sprintf(format, args...)}
	if !t.reported[gap] {
		t.reported[gap] = true
		t.gaps = append(t.gaps, gap)
	}
}

// isValidRoute reports whether a route with this setting would be valid in a config.
func isValidRoute(setting string) bool {
	text := "limits: []\n" +
		"upstream: " + placeholderUpstream + "\n" +
		"routes:\n" +
		"  - " + setting + "\n"
	_, err := config.Parse("", []byte(text))
	return err == nil
}
