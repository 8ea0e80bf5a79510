package paceproxy

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/noren/noren/pace"
)

// noMemory is the one reason to wait that is the proxy's own.
const noMemory pace.Reason = "other requests' bodies fill the memory"

var tokenLike = regexp.MustCompile(`[^/]{24,}|[^/]*:[^/]*`)

// shown returns the caller's part of the path, less whatever may be a secret.
func (p *Proxy) shown(u *url.URL) string {
	return tokenLike.ReplaceAllString(cmp.Or(strings.TrimPrefix(u.Path, strings.TrimSuffix(p.options.Origin.Path, "/")), "/"), "…")
}

// tell shows each retry, and each other kind of wait at most once a second.
func (p *Proxy) tell(wait pace.Wait) {
	p.mu.Lock()
	defer p.mu.Unlock()
	kind := pace.Wait{Reason: wait.Reason, GivenUp: wait.GivenUp}
	if wait.Retry == 0 && time.Since(p.toldAt[kind]) < time.Second {
		p.skipped++
		return
	}
	length := "for other requests"
	if wait.Duration > 0 {
		length = cmp.Or(wait.Duration.Round(100*time.Millisecond), wait.Duration.Round(time.Millisecond)).String()
	}
	verb := "waits"
	if wait.GivenUp {
		verb = "is not sent, as it would wait"
	}
	line := fmt.Sprintf("%s %s %q %s %s: %s", time.Now().Format(time.TimeOnly), wait.Request.Method, p.shown(wait.Request.URL), verb, length, wait.Reason)
	if wait.Retry > 0 {
		line += fmt.Sprintf(" (%d, retry %d)", wait.Status, wait.Retry)
	}
	if p.skipped > 0 {
		line += fmt.Sprintf("; so did %d more", p.skipped)
	}
	p.toldAt[kind], p.skipped = time.Now(), 0
	fmt.Fprintln(p.options.Progress, line)
}
