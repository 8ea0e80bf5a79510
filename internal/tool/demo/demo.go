// Package demo is a sample API, a configuration for it, and a short tour.
package demo

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/noren/noren/internal/config"
)

//go:embed noren.yaml
var configText string

// Config returns the demo's configuration for an API at upstream. It trusts
// loopback as a proxy, so that each simulated caller can have its own address.
func Config(upstream string) (*config.Config, error) {
	text := "upstream: " + upstream + "\n"
	text += `trusted_proxies: [127.0.0.1, "::1"]` + "\n"
	text += strings.Replace(configText, "limits:", simulatedClients+"limits:", 1)
	return config.Parse("demo", []byte(text))
}

// Tour sends some requests to the gateway at url, and tells what happened and
// what to try.
func Tour(ctx context.Context, out io.Writer, url, dashboard string) error {
	var text strings.Builder
	fmt.Fprintf(&text, "A sample API is running behind noren, with this config:\n\n    %s\n\n",
		strings.ReplaceAll(strings.TrimSpace(configText), "\n", "\n    "))
	text.WriteString("The client bob sends seven requests:\n\n")
	transport := &http.Transport{DisableKeepAlives: true}
	for range 7 {
		r, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/hello", nil)
		if err != nil {
			return err
		}
		r.Header.Set("X-API-Key", "bob-key")
		response, err := transport.RoundTrip(r)
		if err != nil {
			return err
		}
		_ = response.Body.Close()
		fmt.Fprintf(&text, "    %-22s X-RateLimit-Remaining: %s", response.Status, response.Header.Get("X-RateLimit-Remaining"))
		if wait := response.Header.Get("Retry-After"); wait != "" {
			text.WriteString("  Retry-After: " + wait)
		}
		text.WriteString("\n")
	}
	fmt.Fprintf(&text, `
Your turn, in another terminal:

    curl -i %[1]s/hello
        Run it six times: the sixth is a 429 that says when to return.
    curl -i -H 'X-API-Key: alice-key' %[1]s/hello
        Her plan has a larger allowance, which nobody else's requests touch.
    curl -w '%%{time_total}s\n' -H 'X-API-Key: alice-key' '%[1]s/report?n=[1-4]'
        A queue spaces these a second apart instead of refusing them.
    curl -X POST -H 'X-API-Key: alice-key' %[1]s/overload
        One client floods the API for 30 s. noren finds what the API can take and
        sheds the rest of that client's requests, while alice is served as before.

Watch it all, beside a few simulated callers, on the dashboard:

    %[2]s

Search there for bob, and reset him, grant him more or block him.

Ctrl-C stops the demo.
`, url, dashboard)
	_, err := io.WriteString(out, text.String())
	return err
}
