package pace

import (
	"hash/maphash"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/noren/noren/internal/header"
)

// An accountKey holds a hash of the credential, never the credential.
type accountKey struct {
	host       string
	credential uint64
}

var (
	credentialSeed    = maphash.MakeSeed()
	credentialHeaders = [...]string{
		"Authorization", "X-Api-Key", "Api-Key", "Apikey", "Private-Token", "X-Auth-Token",
		"X-Goog-Api-Key", "Ocp-Apim-Subscription-Key", "X-Shopify-Access-Token",
	}
	credentialParameters = regexp.MustCompile(`(?i)(?:^|&)(?:api_?key|key|(?:access_)?token)=([^&]*)`)

	// Of a signature, which differs for each request, only the signer counts.
	signer = regexp.MustCompile(`Credential=[^/,]*|oauth_token="[^"]*`)
)

func (t *Transport) accountOf(r *http.Request) *account {
	t.setUp.Do(func() { t.accounts, _ = lru.New[accountKey, *account](maxAccounts) })
	key := accountKey{host: strings.ToLower(r.URL.Host)}
	add := func(text string) { key.credential = key.credential*31 + maphash.String(credentialSeed, text) }
	if t.Credential != nil {
		add(t.Credential(r))
	} else {
		for _, name := range credentialHeaders {
			for _, value := range r.Header[name] {
				if strings.Contains(value, "ignature=") {
					value = signer.FindString(value)
				}
				add(value)
			}
		}
		if query := r.URL.RawQuery; strings.Contains(query, "ey=") || strings.Contains(query, "token=") {
			if found := credentialParameters.FindStringSubmatch(query); found != nil {
				add(found[1])
			}
		}
	}

	a, known := t.accounts.Get(key)
	if !known {
		a = &account{retries: maxFailedRetries}
		if earlier, raced, _ := t.accounts.PeekOrAdd(key, a); raced {
			a = earlier
		}
	}
	return a
}

// A route is a kind of request, by which its budgets are foreseen.
type route struct {
	endpoint string // the method and the path, without its IDs
	section  string // the path's first segment, after any version
	firstID  string
}

var versionSegment = regexp.MustCompile(`^(api|v?\d{1,2}(\.\d+)?|v\d\w*)$`)

func routeOf(r *http.Request) (rt route) {
	const deepest, longestWord = 8, 32
	rt.endpoint = r.Method + " "
	depth := 0
	for segment := range strings.FieldsFuncSeq(r.URL.Path, func(c rune) bool { return c == '/' }) {
		if depth++; depth > deepest {
			break
		}
		isVersion := rt.section == "" && versionSegment.MatchString(segment)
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
	maxName    = 128
)

// budgetsFor foresees which budgets a request will spend: those that its endpoint
// or its section has spent before. For a new section it takes those that other
// sections share or, as a guess, the only one there is.
func (a *account) budgetsFor(rt route) (budgets []*budget, guess bool) {
	labels, seen := a.routes[rt.endpoint]
	if !seen {
		labels, seen = a.routes[rt.section]
	}
	for _, l := range labels {
		if b := a.budgets[l.keyFor(rt)]; b != nil {
			budgets = append(budgets, b)
		}
	}
	if seen {
		return budgets, false
	}
	for l, b := range a.budgets {
		if l.reach == header.Policy && (b.widespread || len(a.budgets) == 1) {
			budgets, guess = append(budgets, b), !b.widespread
		}
	}
	return budgets, guess
}

// presume takes a guess for the truth until an answer says otherwise, so that only
// one request goes to find out.
func (a *account) presume(rt route) {
	a.routes[rt.section] = slices.Collect(maps.Keys(a.budgets))
}

// learnBudgets returns the budget behind each one that a response describes.
func (a *account) learnBudgets(rt route, described []header.Budget) []*budget {
	if a.budgets == nil || len(a.routes) >= maxRoutes {
		a.routes = map[string][]label{}
	}
	if a.budgets == nil {
		a.budgets = map[label]*budget{}
	}
	labels, budgets := make([]label, len(described)), make([]*budget, len(described))
	for i, d := range described {
		labels[i] = label{strings.Clone(d.Name[:min(len(d.Name), maxName)]), d.Reach, 0}
		if d.Name == "" {
			labels[i].limit = d.Limit
		}
		key := labels[i].keyFor(rt)
		if a.budgets[key] == nil {
			a.makeRoomForBudget()
			a.budgets[key] = &budget{section: rt.section, cost: 1}
		}
		budgets[i] = a.budgets[key]
		budgets[i].widespread = budgets[i].widespread || budgets[i].section != rt.section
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
