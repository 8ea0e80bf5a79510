// Package nginx translates the limits of an nginx configuration, and the
// routing that they depend on, into a noren config.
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

type translator struct {
	gaps     []importer.Gap
	reported map[importer.Gap]bool

	zones      map[string]*zone
	variables  map[string]*directive // the geo or map block that defines each
	upstreams  map[string]*directive
	servers    []*block
	passedOver map[string]bool

	fallback string // the upstream of what nginx does not proxy
	output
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
	t := &translator{
		reported: map[importer.Gap]bool{}, zones: map[string]*zone{}, variables: map[string]*directive{},
		upstreams: map[string]*directive{}, passedOver: map[string]bool{}, fallback: upstream,
	}
	directives, err := t.load(files, paths)
	if err != nil {
		return importer.Result{}, err
	}
	start := &directive{file: paths[0], line: 1}
	t.readHTTP(start, directives)
	t.addRoutes(t.chooseListener())
	t.addProxies()
	t.addLimits()
	if len(t.limits) == 0 && len(t.gaps) == 0 {
		t.gap(start, "no limit_req or limit_conn applies to any request; name the files that hold them too")
	}

	text := t.render()
	if _, err := config.Parse("noren.yaml", []byte(text)); err != nil {
		t.gap(start, "nothing is translated, because the result would not be a valid config: %v", err)
		text = "upstream: " + placeholder + "\nlimits: []\n"
	}
	slices.SortStableFunc(t.gaps, func(a, b importer.Gap) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return importer.Result{YAML: text, Gaps: t.gaps}, nil
}

// gap reports a directive once for each cause, however many locations inherit it.
func (t *translator) gap(at *directive, format string, args ...any) {
	gap := importer.Gap{File: at.file, Line: at.line, What: fmt.Sprintf(format, args...)}
	if !t.reported[gap] {
		t.reported[gap] = true
		t.gaps = append(t.gaps, gap)
	}
}

// isValidRoute reports whether a route with this setting would pass the check.
func isValidRoute(setting string) bool {
	_, err := config.Parse("", []byte("limits: []\nupstream: "+placeholder+"\nroutes:\n  - "+setting+"\n"))
	return err == nil
}
