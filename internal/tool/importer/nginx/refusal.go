package nginx

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

// A refusal is the answer to a request that a limit refuses.
type refusal struct {
	status int // 0 if nginx is left to its default
	body   string
}

func isErrorStatus(status int) bool { return status >= 400 && status <= 599 }

// readRefusal reads d, the limit_req_status or limit_conn_status that applies in b, and
// the error_page for that status. d is nil if there is none.
func (t *translator) readRefusal(d *directive, b *block, s *site) refusal {
	const closeConnection = 444 // nginx's own code for sending no response
	status := parseCount(d.arg(0))
	if d != nil && !isErrorStatus(status) {
		t.noteInFull(importer.Changed, d, "a status is from 400 to 599")
		return refusal{}
	}
	r := refusal{status: status}
	sent := cmp.Or(status, http.StatusServiceUnavailable)
	if page := b.errorPage(sent); page != nil {
		r = t.readErrorPage(page, s.find(page.lastArg()), sent, r)
	}
	if r.status == closeConnection && d != nil {
		t.noteInFull(importer.Remark, d, "noren sends this status, where nginx closes the connection")
	}
	return r
}

// readErrorPage returns what the refusal plain becomes under an error_page. sent is the
// status that nginx sends without that page. target is the page's location, or nil if the
// server has none for it.
func (t *translator) readErrorPage(page *directive, target *location, sent int, plain refusal) refusal {
	var answer *directive
	if target != nil {
		answer = target.own("return")
	}
	// "=CODE" replaces the status, and "=" leaves it to the target.
	code, replacesStatus := strings.CutPrefix(page.arg(max(0, len(page.args)-2)), "=")
	status := sent
	if replacesStatus {
		status = parseCount(cmp.Or(code, answer.arg(0)))
	}
	if !isErrorStatus(status) || strings.Contains(page.lastArg(), "://") {
		t.noteInFull(importer.Changed, page, "nginx redirects or serves a request that a limit refuses, and noren answers it with an error")
		return plain
	}
	if replacesStatus {
		plain.status = status
	}

	body := answer.arg(1)
	isFixedText := body != "" && !strings.Contains(body, "$") && !strings.HasPrefix(strings.TrimSpace(body), "<")
	isRedirect := strings.HasPrefix(answer.arg(0), "3")
	if !isFixedText || isRedirect {
		t.noteInFull(importer.Remark, page, "a refusal has noren's own body; a limit's body can be fixed text or JSON")
		return plain
	}
	for _, header := range target.settings["add_header"] {
		if name := strings.ToLower(header.arg(0)); name != "retry-after" && name != "content-type" {
			t.noteAs(importer.Remark, header, "add_header "+header.arg(0), "a refusal has noren's own headers; for browsers, set cors_origins")
		}
	}
	return refusal{status: status, body: body}
}
