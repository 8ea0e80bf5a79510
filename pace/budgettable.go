package pace

import "github.com/noren/noren/internal/header"

// The bounds of what one pacer remembers.
const (
	maxBudgets = 256
	maxRoutes  = 1024
)

// A budgetTable holds the budgets that responses have described, and remembers which
// of them each route spends.
type budgetTable struct {
	random  randomSource
	byID    map[budgetID]*budget
	byRoute map[string][]budgetLabel // the keys are both endpoints and sections
}

// A budgetLabel is how a response names a budget.
type budgetLabel struct {
	name  string
	scope header.Scope
	limit int64 // set only to tell apart budgets that have no name
}

// A budgetID identifies a budget. A label alone does not, because some APIs use one
// label for a separate budget on each endpoint or channel.
type budgetID budgetLabel

func labelOf(described header.Budget) budgetLabel {
	label := budgetLabel{name: described.Name, scope: described.Scope}
	if described.Name == "" {
		label.limit = described.Limit
	}
	return label
}

func (l budgetLabel) idFor(rt route) budgetID {
	id := budgetID(l)
	switch l.scope {
	case header.ScopeEndpoint:
		id.name += " " + rt.endpoint
	case header.ScopeChannel:
		id.name += " " + rt.firstID
	default:
	}
	return id
}

func (t *budgetTable) isEmpty() bool { return len(t.byID) == 0 }

// predict returns the budgets that a request is expected to spend: those that its
// endpoint has spent before. For an endpoint that is not known, it guesses those of
// its section, or else those that seem to cover the whole API.
func (t *budgetTable) predict(rt route) (budgets []*budget, endpointKnown bool) {
	if labels, known := t.byRoute[rt.endpoint]; known {
		return t.find(labels, rt), true
	}
	if labels, known := t.byRoute[rt.section]; known {
		return t.find(labels, rt), false
	}
	for id, b := range t.byID {
		seemsGlobal := b.sharedBySections || len(t.byID) == 1
		if id.scope == header.ScopePolicy && seemsGlobal {
			budgets = append(budgets, b)
		}
	}
	return budgets, false
}

func (t *budgetTable) find(labels []budgetLabel, rt route) (budgets []*budget) {
	for _, label := range labels {
		if b := t.byID[label.idFor(rt)]; b != nil {
			budgets = append(budgets, b)
		}
	}
	return budgets
}

// record notes that rt spends the budgets that a response describes. It returns the
// budget for each description, in order.
func (t *budgetTable) record(rt route, described []header.Budget) []*budget {
	if t.byID == nil {
		t.byID = map[budgetID]*budget{}
	}
	const newRoutes = 2 // the endpoint and the section
	if t.byRoute == nil || len(t.byRoute)+newRoutes > maxRoutes {
		t.byRoute = map[string][]budgetLabel{}
	}

	labels := make([]budgetLabel, len(described))
	budgets := make([]*budget, len(described))
	for i := range described {
		labels[i] = labelOf(described[i])
		budgets[i] = t.findOrAdd(labels[i].idFor(rt), rt)
		budgets[i].recordRoute(rt)
	}
	t.byRoute[rt.endpoint] = labels
	t.byRoute[rt.section] = labels
	return budgets
}

func (t *budgetTable) findOrAdd(id budgetID, rt route) *budget {
	if b := t.byID[id]; b != nil {
		return b
	}
	if len(t.byID) >= maxBudgets {
		t.evictOldest()
	}
	b := &budget{random: t.random, firstRoute: rt, cost: 1}
	t.byID[id] = b
	return b
}

// evictOldest forgets the budget that has gone longest without a report.
func (t *budgetTable) evictOldest() {
	var oldestID budgetID
	var oldest *budget
	for id, b := range t.byID {
		if oldest == nil || b.latestAt < oldest.latestAt {
			oldestID = id
			oldest = b
		}
	}
	delete(t.byID, oldestID)
}
