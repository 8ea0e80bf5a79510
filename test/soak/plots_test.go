//go:build unix

package soak

import (
	"net/http"
	"slices"
	"time"
)

const crowd = 2*allowance + 5

func crowdsALimit(s *story) {
	target := pick(s, "/sliding", "/fixed", "/bucket", "/quota")
	calls := s.askAtOnce(s.someOverGRPC(s.requests(crowd, target)))
	if target == "/fixed" && !s.began.Truncate(time.Minute).Equal(time.Now().Truncate(time.Minute)) {
		s.claim(exactRate, count(calls, (*call).arrived) <= 2*allowance, calls)
		return
	}
	if target == "/quota" {
		s.claimQuota(exactQuota, calls)
	} else {
		s.claim(exactRate, admitted(allowance, calls), calls)
	}

	var told []int
	for _, c := range calls {
		if c.passed() {
			told = append(told, c.remaining)
		}
	}
	if slices.Sort(told); len(told)+count(calls, (*call).limited) == crowd {
		s.claim(trueRemaining, slices.Equal(told, []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}), calls)
	}
}

func crowdsSlots(s *story) {
	const slots = 3
	requests := s.requests(4*slots, "/slots")
	for i := range requests {
		requests[i].upstream = occupies
	}
	calls := s.askAtOnce(requests)
	// A gateway that gives up on the upstream frees the slot, though the work goes on.
	if refused := count(calls, (*call).limited); refused > 0 && refused+count(calls, (*call).passed) == len(calls) {
		s.claim(exactSlots, s.upstream.peak(s.key) <= slots && len(calls)-refused >= slots, calls)
	}
}

const shedRequest = "a request that is shed"

// overloadsABackend sends one gateway more than its backend can do before their wait ends.
// The account shows that those which are shed spend nothing.
func overloadsABackend(s *story) {
	const slots = 4 // as in the config
	g := s.deployment.gateways[s.random.IntN(len(s.deployment.gateways))]
	requests := via(g, s.requests(3*slots, "/mixed/scarce"))
	for i := range requests {
		requests[i].body, requests[i].chunked = "", false // a slow body would give its slot back
		requests[i].upstream = labours
		requests[i].due = []int{http.StatusOK, http.StatusServiceUnavailable}
	}
	calls := s.askAtOnce(requests)
	s.closeAccount(calls)
	if count(calls, (*call).passed) >= slots {
		s.claim(withinCapacity, s.upstream.peak(s.key) <= slots, calls)
		if count(calls, (*call).unavailable) > 0 {
			s.events.count(shedRequest)
		}
	}
}

// keepsAWindowFull asks for several windows on end. Each decision fell somewhere
// within its call, so only what holds wherever it fell is claimed.
func keepsAWindowFull(s *story) {
	const window, clockError = 500 * time.Millisecond, 5 * time.Millisecond
	calls := s.askAtOnce(s.requests(crowd, "/steady"))
	for range 15 {
		calls = append(calls, s.askAtOnce(s.requests(3, "/steady"))...)
		time.Sleep(window / 10)
	}
	held := every(calls, func(c *call) bool {
		if c.limited() {
			before := span{c.span.from.Add(-window - clockError), c.span.to}
			return count(calls, func(other *call) bool { return !other.refused() && other.span.overlaps(before) }) >= allowance
		}
		end := c.span.from.Add(window - clockError)
		return count(calls, func(other *call) bool {
			return other.passed() && !other.span.from.Before(c.span.from) && other.span.to.Before(end)
		}) <= allowance
	})
	if count(calls, (*call).limited) > 0 || !held {
		s.claim(exactWindow, held, calls)
	}
}

// meetsTwoLimits has more requests refused by a narrow limit than the wide ones hold.
func meetsTwoLimits(s *story) {
	const narrow = 3
	first := s.askAtOnce(s.requests(narrow+allowance, "/wide/narrow"))
	both := slices.Concat(first, s.askAtOnce(s.requests(allowance, "/wide/")))
	s.claim(allOrNothing, admitted(narrow, first) && admitted(allowance, both), both)
	s.claim(neverOverspent, count(both, (*call).arrived) <= allowance, both)
}

func obeysRetryAfter(s *story) {
	target := pick(s, "/retry/sliding", "/retry/fixed", "/retry/bucket")
	calls := []*call{s.ask(s.request(target)), s.ask(s.request(target))}
	refusal := calls[1]
	if !calls[0].passed() || !refusal.limited() {
		return
	}
	if tooSoon := refusal.span.from.Add(refusal.retryAfter - time.Second); time.Now().Before(tooSoon) {
		time.Sleep(time.Until(tooSoon) - time.Duration(50+s.random.IntN(500))*time.Millisecond)
		early := s.ask(s.request(target))
		if calls = append(calls, early); early.span.to.Before(tooSoon) && !early.inDoubt() {
			s.claim(earlyStaysOut, early.limited(), calls)
		}
		if !early.limited() {
			return
		}
	}
	time.Sleep(time.Until(refusal.span.to.Add(refusal.retryAfter)))
	if onTime := s.ask(s.request(target)); !onTime.inDoubt() {
		s.claim(onTimeGetsIn, onTime.arrived(), append(calls, onTime))
	}
}

// triesDisguises is one caller without a valid key, behind a trusted proxy that
// appends its address.
func triesDisguises(s *story) {
	address := s.freshAddress()
	requests := make([]request, crowd)
	for i := range requests {
		q := s.request(pick(s, "/login", "/LOGIN", "//login", "/login/", "/%6cogin", "/a/../login", "/./login", "/login;x=1", "/login?x=1"))
		forged := s.freshAddress()
		q.header = append(q.header,
			pick(s, "X-Real-IP: "+forged, "Forwarded: for="+forged, "X-Forwarded-For: "+forged, "X-Noren-Client: "+forged,
				"X-API-Key: "+unknownKey(s), "X-API-Key: ", "X_API_Key: "+listedKey, "Authorization: Bearer "+forgedToken),
			"X-Forwarded-For: "+pick(s, address, forged+", "+address, address+":4711", "::ffff:"+address, "127.0.0.1, "+address))
		requests[i] = q
	}
	calls := s.askAtOnce(requests)
	s.claim(noDisguise, admitted(allowance, calls), calls)
}

func bringsOneOffKeys(s *story) {
	for range 20 {
		s.ask(s.oneOff())
	}
}

func (s *story) oneOff() request {
	key := s.freshKey()
	return request{target: "/flood?token=" + key, due: passes, turn: s.random.IntN(len(s.deployment.gateways)), header: []string{
		keyHeader + ": " + key, "Cookie: session=" + key, "Authorization: Basic " + key, "X-Forwarded-For: " + s.freshAddress(),
	}}
}

func pick(s *story, choices ...string) string { return choices[s.random.IntN(len(choices))] }
