package match

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/noren/noren/internal/request"
)

func TestTheIndexMissesNothingThatAScanFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	randomPath := func(segments ...string) (path string) {
		for range random.IntN(4) {
			path += "/" + pick(segments...)
		}
		if path == "" || random.IntN(2) == 0 {
			path += "/"
		}
		return path
	}
	randomConditions := func(mayNameRoutes bool) (conditions Conditions) {
		for range 1 + random.IntN(2) {
			var c Condition
			for range random.IntN(3) {
				if pattern, err := ParsePattern(randomPath("a", "B", "k", "s", "é", "a%2Fb", "{x}", "{y}")); err == nil {
					c.Paths = append(c.Paths, pattern)
				}
			}
			switch random.IntN(6) {
			case 0:
				c.Hosts = []string{pick("a.test", "b.test", "*.test")}
			case 1:
				c.Clients = []string{pick("a", "b")}
			case 2:
				if mayNameRoutes {
					c.Routes = []string{strconv.Itoa(random.IntN(5))}
				}
			}
			conditions = append(conditions, c)
		}
		return conditions
	}

	met := 0
	for range 300 {
		var routes []*Route
		var lists []Conditions
		for i := range 5 {
			routes = append(routes, &Route{Name: strconv.Itoa(i), Match: randomConditions(false)})
			lists = append(lists, randomConditions(true), randomConditions(true))
		}
		table, index := NewRouteTable(routes), NewIndex(lists)
		for range 30 {
			var s Subject
			s.Caller.Client = pick("", "a", "b")
			target := randomPath("a", "A", "b", "%E2%84%AA", "%C5%BF", "%C3%89", "a%2Fb", "a;x", `a\b`, "", ".", "..", "%FF")
			err := s.Read(&request.Request{Method: http.MethodGet, Host: pick("a.test", "B.test.", "c"), Target: target, Header: http.Header{}}, new(request.Proxies))
			if err != nil {
				continue
			}
			_ = s.ChooseRoute(table)
			routesFound, listsFound := table.index.Find(nil, &s), index.Find(nil, &s)
			for i, route := range routes {
				covers, _ := route.Match.Covers(&s)
				takes := slices.ContainsFunc(route.Match, func(c Condition) bool { return c.failedField(&s, literal, s.Methods, s.Path.Raw, s.Path.Normal) == "" })
				if (covers || takes) && !slices.Contains(routesFound, i) {
					t.Fatalf("%s: the route %+v was missed", target, route.Match)
				}
			}
			for i, list := range lists {
				if covers, _ := list.Covers(&s); covers {
					met++
					if !slices.Contains(listsFound, i) {
						t.Fatalf("%s: %+v was missed", target, list)
					}
				}
			}
		}
	}
	if met < 10_000 {
		t.Errorf("only %d lists were met", met)
	}
}
