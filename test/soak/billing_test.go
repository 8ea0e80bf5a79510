//go:build unix

package soak

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// tokenBudget is as in the config. A call uses a little less than it reserves.
	tokenBudget   = 5000
	tokensPerCall = 1000

	chatRequest = `{"model":"m","stream":true,"max_tokens":100,"messages":[{"role":"user","content":"Hello"}]}`
	chatChunk   = `data: {"object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":"Hi"}}]}` + "\n\n"
	chatUsage   = `data: {"object":"chat.completion.chunk","choices":[],"usage":{"prompt_tokens":900,"completion_tokens":100,"total_tokens":1000}}` + "\n\n"
	chatEnd     = "data: [DONE]\n\n"
)

// A bill is what one user was served under one limit. The usage report is read
// when the run is over, so its row must have outlasted all later faults too.
type bill struct {
	deployment  *deployment
	limit, user string
	price       int // of one call
	calls       []*call
	span        span
}

type bills struct {
	mu  sync.Mutex
	all []bill
}

// askAsNewUser sends requests at once, and keeps the bill.
func (s *story) askAsNewUser(limit string, price int, requests []request) []*call {
	user := fmt.Sprint("user-", s.serial.Add(1))
	token := signed(fmt.Sprintf(`{"sub":%q,"exp":32503680000}`, user), jwtSecret)
	for i := range requests {
		requests[i].header = append(requests[i].header, "Authorization: Bearer "+token)
	}
	calls := s.askAtOnce(requests)
	// The gateway may still be at work for a caller that has hung up.
	over := span{s.began, time.Now().Add(time.Second)}
	s.bills.mu.Lock()
	defer s.bills.mu.Unlock()
	s.bills.all = append(s.bills.all, bill{s.deployment, limit, user, price, calls, over})
	return calls
}

func billsAUser(s *story) {
	calls := s.askAsNewUser("billed", 1, s.someOverGRPC(s.requests(1+s.random.IntN(2*allowance), "/billed")))
	s.claim(neverOverspent, count(calls, (*call).arrived) <= allowance, calls)
}

// spendsTokens starts more chat streams than a budget pays for, and hangs up on one.
func spendsTokens(s *story) {
	requests := s.requests(tokenBudget/tokensPerCall+3, "/llm/v1/chat/completions")
	for i := range requests {
		requests[i].body, requests[i].upstream = chatRequest, chats
		requests[i].header = append(requests[i].header, "Content-Type: application/json")
	}
	requests[0].receive, requests[0].due = readNothing, cutOff
	calls := s.askAsNewUser("tokens", tokensPerCall, requests)

	// A call whose connection failed before its response may have arrived, yet costs nothing.
	served := count(calls, func(c *call) bool { return c.passed() || c == calls[0] && c.arrived() })
	s.claim(budgetHolds, served*tokensPerCall <= tokenBudget+tokensPerCall, calls)
}

// chat streams as OpenAI's API does, which tells its usage only if it is asked to.
func chat(w http.ResponseWriter, body []byte) {
	var asked struct {
		Options struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	if err := json.Unmarshal(body, &asked); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for range 3 {
		_, _ = io.WriteString(w, chatChunk)
		_ = http.NewResponseController(w).Flush()
		time.Sleep(30 * time.Millisecond)
	}
	if asked.Options.IncludeUsage {
		_, _ = io.WriteString(w, chatUsage)
	}
	_, _ = io.WriteString(w, chatEnd)
}

// A row is a user's in a usage report.
type row struct {
	Key             string
	Used, Unsettled int
}

// readReport returns the rows by user.
func (r *rig) readReport(d *deployment, limit string) map[string]row {
	var rows []row
	r.awaitJSON(d, "/api/report?limit="+limit, "", &rows)
	byUser := map[string]row{}
	for _, found := range rows {
		byUser[found.Key] = found
	}
	return byUser
}

// judgeBills runs when the gateways are idle.
func (r *rig) judgeBills() {
	for _, d := range r.deployments(onGateways) {
		reports := map[string]map[string]row{"billed": r.readReport(d, "billed"), "tokens": r.readReport(d, "tokens")}
		for _, b := range r.bills.all {
			if b.deployment == d {
				r.judgeBill(b, reports[b.limit][b.user])
			}
		}
	}
}

func (r *rig) judgeBill(b bill, reported row) {
	served := count(b.calls, (*call).arrived) * b.price
	passed := count(b.calls, (*call).passed) * b.price
	inDoubt := count(b.calls, (*call).inDoubt) * b.price
	details := func() string {
		return fmt.Sprintf("%s reports %+v, and %d were served: %v", b.limit, reported, served, b.calls)
	}

	isExact := reported.Used >= served && reported.Used <= served+inDoubt && reported.Unsettled == 0
	if b.limit == "billed" {
		r.audit.add(reportedRequests, b.deployment, b.span, isExact, details)
		return
	}
	r.audit.add(reportedTokens, b.deployment, b.span, isExact, details)
	r.audit.add(noTokensLost, b.deployment, b.span, reported.Used+reported.Unsettled >= passed, details)
}
