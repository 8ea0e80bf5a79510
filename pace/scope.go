package pace

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/noren/noren/internal/header"
)

// A route is a kind of request, by which its budgets are foreseen.
type route struct {
	endpoint string // the method and the path, without its IDs
	section  string // the path's first segment, after any version
	firstID  string
}

var versionSegment = regexp.MustCompile(`^(api|v?\d{1,2}(\.\d+)?|v\d\w*)$`)

func routeOf(r *http.Request) (rt route) {
	const deepest, longestWord = 8, 32
	rt.endpoint = r.Method[:min(len(r.Method), longestWord)] + " "
	depth := 0
	for segment := range strings.FieldsFuncSeq(r.URL.Path, func(c rune) bool { return c == '/' }) {
		if depth++; depth > deepest {
			break
		}
		isVersion := rt.section == "" && len(segment) <= longestWord && versionSegment.MatchString(segment)
		if !isVersion && (len(segment) > longestWord || strings.ContainsAny(segment, "0123456789")) {
			if rt.firstID == "" {
				rt.firstID = strings.Clone(segment[:min(len(segment), longestWord)])
			}
			segment = "*"
		}
		if rt.endpoint += "/" + segment; !isVersion && rt.section == "" {
			rt.section = "/" + segment
		}
	}
	return rt
}

// A label is how a response names a budget.
type label struct {
	name  string
	reach header.Reach
	limit int64 // tells apart budgets without a name
}

// keyFor tells apart the budgets that share a label.
func (l label) keyFor(rt route) label {
	switch l.reach {
	case header.Endpoint:
		l.name += " " + rt.endpoint
	case header.Channel:
		l.name += " " + rt.firstID
	default:
	}
	return l
}

// The bounds of what one account remembers.
const (
	maxBudgets = 256
	maxRoutes  = 1024
)

// budgetsFor foresees which budgets a request will spend: those that its endpoint
// has spent before. For an endpoint that has not been seen it guesses: those of its
// section, or else those that other sections share, or the only one there is.
func (a *account) budgetsFor(rt route) (budgets []*budget, seen bool) {
	labels, seen := a.routes[rt.endpoint]
	sectionSeen := seen
	if !seen {
		labels, sectionSeen = a.routes[rt.section]
	}
	for _, l := range labels {
		if b := a.budgets[l.keyFor(rt)]; b != nil {
			budgets = append(budgets, b)
		}
	}
	if sectionSeen {
		return budgets, seen
	}
	for l, b := range a.budgets {
		if l.reach == header.Policy && (b.severalSections || len(a.budgets) == 1) {
			budgets = append(budgets, b)
		}
	}
	return budgets, false
}

// learnBudgets returns the budget behind each one that a response describes.
func (a *account) learnBudgets(rt route, described []header.Budget) []*budget {
	if a.budgets == nil || len(a.routes)+2 > maxRoutes {
		a.routes = map[string][]label{}
	}
	if a.budgets == nil {
		a.budgets = map[label]*budget{}
	}
	labels, budgets := make([]label, len(described)), make([]*budget, len(described))
	for i, d := range described {
		labels[i] = label{d.Name, d.Reach, 0}
		if d.Name == "" {
			labels[i].limit = d.Limit
		}
		key := labels[i].keyFor(rt)
		if a.budgets[key] == nil {
			a.makeRoomForBudget()
			a.budgets[key] = &budget{firstRoute: rt, cost: 1, random: a.random}
		}
		b := a.budgets[key]
		b.severalEndpoints = b.severalEndpoints || b.firstRoute.endpoint != rt.endpoint
		b.severalSections = b.severalSections || b.firstRoute.section != rt.section
		budgets[i] = b
	}
	a.routes[rt.endpoint], a.routes[rt.section] = labels, labels
	return budgets
}

func (a *account) makeRoomForBudget() {
	if len(a.budgets) < maxBudgets {
		return
	}
	var oldest label
	for l, b := range a.budgets {
		if a.budgets[oldest] == nil || b.seenAt < a.budgets[oldest].seenAt {
			oldest = l
		}
	}
	delete(a.budgets, oldest)
}
