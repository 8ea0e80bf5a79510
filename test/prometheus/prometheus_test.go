package prometheus

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
	"github.com/noren/noren/internal/server"
	"github.com/noren/noren/test/internal/harness"
)

const adminToken = "a-token-that-is-only-for-this-test"

func folder(t *testing.T) string {
	return filepath.Join(norentest.Checkout(t), "examples", "monitoring")
}

func example(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(folder(t), name))
	must(t, err)
	return string(content)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func needPrometheus(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short: it needs Prometheus")
	}
	t.Parallel()
}

func TestEveryAlertFiresWhenItShould(t *testing.T) {
	needPrometheus(t)
	promtool := exec.CommandContext(t.Context(), "promtool", "test", "rules", "alerts-test.yml")
	promtool.Dir = folder(t)
	if output, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(example(t, "alerts.yml"), -1) {
		if !strings.Contains(example(t, "alerts-test.yml"), "alertname: "+alert[1]+"\n") {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

func TestEveryQueryFindsDataFromARealGateway(t *testing.T) {
	needPrometheus(t)
	gateway := startGateway(t)
	p := startPrometheus(t, gateway.AdminURL())

	// A rate needs traffic between two scrapes, so each round of questions comes with some.
	unanswered := slices.Concat(dashboardQueries(t), alertSelectors(t))
	defer func() {
		for _, query := range unanswered {
			t.Errorf("no data for %s", query)
		}
	}()
	p.Await("Server is ready")
	redistest.Eventually(t, "a scrape", func() bool { return p.hasData(t, `up{job="noren"} == 1`) })
	redistest.Eventually(t, "data", func() bool {
		for _, path := range []string{"/queued", "/queued", "/refused", "/refused", "/down"} {
			harness.Get(t, gateway.URL()+path)
		}
		unanswered = slices.DeleteFunc(unanswered, func(query string) bool { return p.hasData(t, query) })
		return len(unanswered) == 0
	})
	if !strings.Contains(harness.Get(t, p.url+"/api/v1/rules"), "NorenDown") {
		t.Error("Prometheus has not loaded the rules")
	}
}

// dashboardQueries returns them as Grafana would send them.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
	}
	must(t, json.Unmarshal([]byte(example(t, "grafana-dashboard.json")), &dashboard))
	variables := strings.NewReplacer("$job", "noren", "$instance", ".+", "$__rate_interval", "1m")
	labelValues := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, variables.Replace(labelValues.ReplaceAllString(variable.Query, "count by ($2) ($1)")))
		}
	}
	for _, panel := range dashboard.Panels {
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	return queries
}

// alertSelectors returns the series that the rules read, which promtool's tests only make up.
func alertSelectors(t *testing.T) []string {
	return regexp.MustCompile(`noren_\w+(\{.*?\})?`).FindAllString(example(t, "alerts.yml"), -1)
}

func startGateway(t *testing.T) *server.Server {
	path := norentest.WriteConfig(t, fmt.Sprintf(`
listen: 127.0.0.1:0
admin: {listen: "127.0.0.1:0", token: %s}
capacity: auto
routes:
  - {name: down, match: {path: /down}, upstream: "http://127.0.0.1:%s"}
  - {name: api, match: {path: /}, upstream: %q}
limits:
  - {name: queued, rate: 20/s, queue: 5, match: {path: /queued}}
  - {name: strict, rate: 1/h, match: {path: /refused}}
  - {name: trial, rate: 1/h, dry_run: true}
`, adminToken, redistest.FreePort(), norentest.Upstream(t, func(*http.Request) {})))
	load := func() (*config.Config, error) { return config.Load(path) }
	gateway, _ := harness.Serve(t, server.Options{Load: load, Stdout: io.Discard, Stderr: t.Output()})
	return gateway
}

type prometheus struct {
	*norentest.Process
	url string
}

func startPrometheus(t *testing.T, adminURL string) prometheus {
	edits := strings.NewReplacer("127.0.0.1:8081", strings.TrimPrefix(adminURL, "http://"), "15s", "500ms")
	dir := t.TempDir()
	for name, content := range map[string]string{
		"prometheus.yml": edits.Replace(example(t, "prometheus.yml")),
		"alerts.yml":     example(t, "alerts.yml"),
		"admin-token":    adminToken + "\n",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	address := "127.0.0.1:" + redistest.FreePort()
	cmd := exec.CommandContext(t.Context(), "prometheus", "--config.file", "prometheus.yml", "--storage.tsdb.path", "data", "--web.listen-address", address)
	cmd.Dir = dir
	return prometheus{Process: norentest.Start(t, cmd), url: "http://" + address}
}

// hasData reports whether a query yields a number, under every label that it groups by.
func (p prometheus) hasData(t *testing.T, query string) bool {
	t.Helper()
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Metric map[string]string }
		}
	}
	withoutNaN := "(" + query + ") >= 0"
	must(t, json.Unmarshal([]byte(harness.Get(t, p.url+"/api/v1/query?query="+url.QueryEscape(withoutNaN))), &answer))
	if answer.Error != "" {
		t.Fatalf("%s: %s", query, answer.Error)
	}
	var labels []string
	if grouping := regexp.MustCompile(`by \((.*?)\)`).FindStringSubmatch(query); grouping != nil {
		labels = strings.Split(grouping[1], ", ")
	}
	for _, series := range answer.Data.Result {
		if !slices.ContainsFunc(labels, func(label string) bool { return label != "le" && series.Metric[label] == "" }) {
			return true
		}
	}
	return false
}
