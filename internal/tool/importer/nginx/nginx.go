// Package nginx translates the limits of an nginx configuration, and the
// routing that they depend on, into a noren config.
//
// The files are parsed into directives (syntax.go, include.go) and arranged in blocks
// (block.go). One listener is chosen (listen.go), and its locations become routes
// (route.go). limit_req and limit_conn become limits (limit.go), and each of them is
// accounted for (tally.go). What else nginx does is reviewed (review.go), and the result
// is written as YAML (render.go).
package nginx

import (
	"fmt"
	"io"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/importer"
)

// Options say what to make of the files.
type Options struct {
	// Upstream takes the requests that nginx does not proxy. It may be empty.
	Upstream string

	// Listen is the port or address whose servers are imported. If empty, one is chosen.
	Listen string

	// LimitsOnly makes a config for forward auth, and leaves the serving to nginx.
	LimitsOnly bool

	// Stdin is read for the path "-".
	Stdin io.Reader
}

// Import translates whole configurations, parts of an http or server block, or the
// output of nginx -T.
func Import(paths []string, options Options) (*importer.Result, error) {
	return translate(disk{}, paths, options)
}

// A translator holds what has been read from nginx's files, and the config that is
// being made of it.
type translator struct {
	Options

	folder            string // where relative paths start
	zones             map[string]*zone
	variables         map[string]*directive // the geo or map block that defines each
	upstreams         map[string]*directive
	servers           []*block
	fates             map[*directive]fate // of each limit_req and limit_conn
	ignoredDirectives map[string]bool     // by name

	output
	result importer.Result
}

func translate(files fileSystem, paths []string, options Options) (*importer.Result, error) {
	if options.Upstream != "" {
		if _, err := config.ParseUpstream(options.Upstream); err != nil {
			return nil, fmt.Errorf("--upstream: %w", err)
		}
	}
	t := &translator{
		Options:           options,
		zones:             map[string]*zone{},
		variables:         map[string]*directive{},
		upstreams:         map[string]*directive{},
		fates:             map[*directive]fate{},
		ignoredDirectives: map[string]bool{},
	}
	root, err := t.load(files, paths)
	if err != nil {
		return nil, err
	}
	http := t.readHTTP(root)
	l, err := t.chooseListener()
	if err != nil {
		return nil, err
	}

	t.review(http.directive)
	for _, server := range l.servers {
		t.reviewTree(server)
	}
	t.addRoutes(l)
	if !t.LimitsOnly {
		t.addTrustedProxies(l)
		t.addListener(l)
	}
	t.addLimits()
	t.result.YAML = t.renderValid(root)
	t.tally(root)
	return &t.result, nil
}

// note reports a directive by its name alone, since its arguments may hold a secret.
func (t *translator) note(kind importer.Kind, d *directive, cause string) {
	t.noteAs(kind, d, d.name, cause)
}

// noteInFull reports a directive with its arguments.
func (t *translator) noteInFull(kind importer.Kind, d *directive, cause string) {
	t.noteAs(kind, d, d.String(), cause)
}

func (t *translator) noteAs(kind importer.Kind, d *directive, subject, cause string) {
	if kind == importer.Serving && t.LimitsOnly {
		return
	}
	t.result.Add(importer.Note{Kind: kind, File: d.file, Line: d.line, Subject: importer.Excerpt(subject), Cause: cause})
}

// isValidRoute reports whether a route with this setting would be valid in a config.
func isValidRoute(setting string) bool { return isValid("routes:\n  - " + setting) }

// isValid reports whether a config with this top-level setting would be valid.
func isValid(setting string) bool { return importer.Problems(emptyConfig+setting+"\n") == nil }

const emptyConfig = "upstream: " + placeholderUpstream + "\nlimits: []\n"
