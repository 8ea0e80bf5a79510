//go:build unix

package soak

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// adminClient keeps no connection, which would count among a gateway's resources.
var adminClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}

// fetch reads a page of the admin listener, and searches it for secrets. With a
// body, it posts.
func (r *rig) fetch(p *process, path, body string) ([]byte, error) {
	q := request{body: body}
	asked, _ := http.NewRequestWithContext(r.t.Context(), q.method(), "http://"+p.admin+path, strings.NewReader(body))
	asked.Header.Set("Authorization", "Bearer "+adminToken)
	response, err := adminClient.Do(asked)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	switch {
	case path == "/metrics":
		r.search.look(metricsPages, page)
	case strings.HasPrefix(path, "/api/"):
		r.search.look(adminAPI, page)
	default:
		r.search.look(dashboard, page)
	}
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s of %s: %s: %s", path, p.gateway.name, response.Status, page)
	}
	return page, err
}

// metrics are values by name, with any labels.
type metrics map[string]float64

func (r *rig) scrape(p *process) (metrics, error) {
	page, err := r.fetch(p, "/metrics", "")
	found := metrics{}
	for line := range strings.Lines(string(page)) {
		if fields := strings.Fields(line); len(fields) == 2 {
			found[fields[0]], _ = strconv.ParseFloat(fields[1], 64)
		}
	}
	return found, err
}

func (r *rig) metric(g *gateway, name string) int {
	r.t.Helper()
	found, err := r.scrape(g.running())
	value, shown := found[name]
	if !shown {
		r.t.Fatalf("%s shows no %s: %v", g.name, name, err)
	}
	return int(value)
}

// used returns what a key has spent.
func (r *rig) used(d *deployment, limit, key string) int {
	r.t.Helper()
	var usage struct{ Used int }
	r.awaitJSON(d, "/api/usage", fmt.Sprintf(`{"limit": %q, "key": %q}`, limit, key), &usage)
	return usage.Used
}

// awaitJSON asks a deployment's admin API. It waits out an outage, in which nobody knows.
func (r *rig) awaitJSON(d *deployment, path, body string, answer any) {
	r.t.Helper()
	var err error
	if !within(patience, func() bool {
		var page []byte
		page, err = r.fetch(d.gateways[0].running(), path, body)
		if err == nil {
			err = json.Unmarshal(page, answer)
		}
		return err == nil
	}) {
		r.t.Fatal(err)
	}
}
