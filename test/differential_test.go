package test

import (
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// FuzzBothLanes sends one connection through a gateway with the fast lane and
// through one without, and compares all that comes of it.
func FuzzBothLanes(f *testing.F) {
	for _, request := range oddRequests {
		f.Add([]byte{}, request+plainGet, "")
		f.Add([]byte{0, 1, 0, 2, 15, 9}, plainPost+request+plainGet, "")
	}
	for _, response := range upstreamResponses {
		f.Add([]byte{}, "GET /points HTTP/1.1\r\nHost: a\r\n\r\n"+plainPost, response)
		f.Add([]byte{0, 1, 0, 2, 15, 9}, "GET /tokens HTTP/1.1\r\nHost: a\r\n\r\n"+plainGet, response)
		f.Add([]byte{}, "HEAD / HTTP/1.1\r\nHost: a\r\n\r\n"+plainGet, response)
	}
	for _, choices := range randomRecipes(200) {
		f.Add([]byte(choices), plainGet, "")
	}
	compare := newComparison(f)
	f.Fuzz(func(t *testing.T, choices []byte, request, response string) {
		compare(t, (*recipe)(&choices).scenario(request, response))
	})
}

func TestTheFuzzersRequestsMostlyStayInTheLane(t *testing.T) {
	t.Parallel()
	compare := newComparison(t)
	var inLane, outside, forwarded int
	for _, choices := range randomRecipes(100) {
		seen := compare(t, choices.scenario("", ""))
		inLane, outside, forwarded = inLane+seen.inLane, outside+seen.outside, forwarded+len(seen.Upstream)
	}
	if outside == 0 || inLane < 5*outside || forwarded < inLane/2 {
		t.Errorf("%d requests in the lane, %d outside it, %d forwarded", inLane, outside, forwarded)
	}
}

func randomRecipes(n int) (recipes []recipe) {
	random := rand.NewChaCha8([32]byte{})
	for range n {
		choices := make(recipe, 64)
		_, _ = random.Read(choices)
		recipes = append(recipes, choices)
	}
	return recipes
}

// newComparison returns a function that plays a scenario in both lanes, and
// returns the fast one's transcript.
func newComparison(tb testing.TB) func(*testing.T, scenario) transcript {
	upstream := &actor{}
	address := serveBare(tb, upstream.serve)
	standard := newTwin(tb, everyKindOfLimit, false, upstream, address)
	fast := newTwin(tb, everyKindOfLimit, true, upstream, address)
	pieces := newCutter(tb)
	return func(t *testing.T, s scenario) transcript {
		pieces.cuts = s.cuts
		want, got := standard.play(t, s, pieces), fast.play(t, s, pieces)
		want.normalise()
		got.normalise()
		want.inLane = got.inLane
		want.outside = got.outside
		if !reflect.DeepEqual(want, got) {
			t.Errorf("requests: %.2000q\nresponses: %.500q\n(-standard +fast):\n%s", s.requests, s.responses, cmp.Diff(want, got, cmp.Exporter(func(reflect.Type) bool { return true })))
		}
		return got
	}
}

func final(answer []message) *message { return &answer[len(answer)-1] }

// normalise removes the differences that are allowed, each for its reason.
func (t *transcript) normalise() {
	t.numberMadeIDs()
	for i := range t.Log {
		t.Log[i].DurationMS = 0 // is real time
	}
	for i := range t.Upstream {
		t.Upstream[i].normaliseFields()
	}
	if len(t.Upstream) == 0 {
		t.Upstream = nil
	}
	for _, answer := range t.Answers {
		for i := range answer {
			answer[i].normaliseResponse()
		}
	}
}

// numberMadeIDs replaces each random id with the place of its line in the log. One that
// is not in the log stays, and shows as a difference.
func (t *transcript) numberMadeIDs() {
	var pairs []string
	for i := range t.Log {
		if id := t.Log[i].RequestID; madeID.MatchString(id) {
			t.Log[i].RequestID = "id " + strconv.Itoa(i)
			pairs = append(pairs, id, t.Log[i].RequestID)
		}
	}
	numbers := strings.NewReplacer(pairs...)
	for _, m := range slices.Concat(t.Upstream, slices.Concat(t.Answers...)) {
		for i, line := range m.Head {
			m.Head[i] = numbers.Replace(line)
		}
	}
}

func (m *message) normaliseResponse() {
	if len(m.Head) == 0 {
		return
	}
	// If an empty body ends before net/http's timer has flushed its head, it gets a length.
	if i := slices.Index(m.Head, "Transfer-Encoding: chunked"); i >= 0 && m.Body == "" {
		m.Head[i] = "Content-Length: 0"
	}
	m.normaliseFields()
	for i, line := range m.Head {
		name, value, _ := strings.Cut(line, ": ")
		delete(m.Trailer, http.CanonicalHeaderKey(name)) // net/http repeats the head's values in a trailer of the same name
		switch {
		case i == 0: // net/http makes up a reason for a status that has none
			m.Head[i], _, _ = strings.Cut(line, "status code ")
		case name == "Date" && !strings.Contains(value, " 1999 "): // is real time, unless it is the upstream's
			m.Head[i] = name
		case name == "Trailer": // net/http lists a map's keys
			m.Head[i] = name + ": " + strings.Join(slices.Sorted(strings.SplitSeq(value, ", ")), ", ")
		}
	}
}

func (m *message) normaliseFields() {
	if slices.Contains(m.Head, "Pragma: no-cache") {
		m.drop("Cache-Control: no-cache") // net/http adds it
	}
	// net/http keeps the order only among fields of one name.
	name := func(line string) string { return strings.ToLower(strings.SplitN(line, ":", 2)[0]) }
	slices.SortStableFunc(m.Head[1:], func(a, b string) int { return strings.Compare(name(a), name(b)) })
}

func (m *message) drop(line string) {
	m.Head = slices.DeleteFunc(m.Head, func(other string) bool { return other == line })
}
