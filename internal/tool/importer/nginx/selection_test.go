package nginx

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/match"
)

// Routes are compared with nginx itself. This compares --limits-only with the routes.
func TestLimitsByPathTakeTheRequestsOfLimitsByRoute(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		conf := randomServers(random)
		byRoute := parsed(t, importedWith(t, conf, Options{Upstream: "http://api"}))
		byPath := parsed(t, importedWith(t, conf, Options{LimitsOnly: true}))
		for _, host := range []string{"a.example.com", "b.example.com", "a.b.example.com", "other"} {
			for _, path := range []string{"/", "/a", "/a/c", "/a/b/c", "/a/b/c.js", "/a/x", "/ab", "/b/c", "/b/c.js", "/c.js"} {
				if want, got := bursts(t, byRoute, host, path), bursts(t, byPath, host, path); !slices.Equal(got, want) {
					t.Fatalf("%s%s has the bursts %v, want %v, under:\n%s", host, path, got, want, conf)
				}
			}
		}
	}
}

// randomServers has limits that are told apart by their bursts.
func randomServers(random *rand.Rand) string {
	limit := func() string {
		if burst := random.IntN(5); burst < 3 {
			return fmt.Sprintf("limit_req zone=z burst=%d nodelay;", burst+1)
		}
		return ""
	}
	locations := []string{"/", "/a", "/a/", "^~ /a/b/", "= /a/x", "/b/", `~ \.js$`, "~ ^/a/.*c", "= /a/b/c"}
	hosts := []string{"a.example.com", "*.example.com", "*.b.example.com", "b.example.com"}
	var conf strings.Builder
	conf.WriteString(slowZone + limit())
	for _, host := range random.Perm(len(hosts))[:1+random.IntN(3)] {
		fmt.Fprintf(&conf, "\nserver { server_name %s; %s", hosts[host], limit())
		for _, location := range random.Perm(len(locations))[:random.IntN(6)] {
			fmt.Fprintf(&conf, "\n  location %s { %s proxy_pass http://api; }", locations[location], limit())
		}
		conf.WriteString("}")
	}
	return conf.String()
}

func bursts(t *testing.T, c *config.Config, host, path string) (found []int64) {
	subject := &match.Subject{}
	must(t, subject.Read(&request.Request{Method: http.MethodGet, Host: host, Target: path, Header: http.Header{}}, &c.Proxies))
	var routes []*match.Route
	for _, route := range c.Routes {
		routes = append(routes, &route.Route)
	}
	must(t, subject.ChooseRoute(match.NewRouteTable(routes)))
	for _, l := range c.Limits {
		if covers, _ := l.Match.Covers(subject); covers && !l.Except.Exempts(subject) {
			found = append(found, l.Limit.Burst)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}
