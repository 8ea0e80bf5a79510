package pace

import (
	"net/http"
	"time"
)

// A pause holds requests back after a refusal that no budget explains. It is certain
// only where the server named a time: for the refused endpoint, or for all endpoints
// if the server said so. For any other request it is a guess.
type pause struct {
	guessedUntil time.Time
	globalUntil  time.Time
	globalStatus int                  // of the latest refusal that covered all endpoints
	byEndpoint   map[string]time.Time // when each endpoint was told to return
}

// extend makes the pause last at least until the given time, after a refusal of endpoint.
func (p *pause) extend(endpoint string, f *feedback, until time.Time) {
	p.guessedUntil = later(p.guessedUntil, until)
	if !f.HasRetryAfter {
		return
	}
	switch {
	case f.unavailable:
		p.globalUntil = later(p.globalUntil, until)
		p.globalStatus = http.StatusServiceUnavailable
	case f.Global:
		p.globalUntil = later(p.globalUntil, until)
		p.globalStatus = http.StatusTooManyRequests
	default:
		if p.byEndpoint == nil || len(p.byEndpoint) >= maxRoutes {
			p.byEndpoint = map[string]time.Time{}
		}
		p.byEndpoint[endpoint] = later(p.byEndpoint[endpoint], until)
	}
}

// hold holds the attempt back for as long as the pause lasts.
func (p *pause) hold(a *attempt, now time.Time) {
	if now.Before(p.globalUntil) {
		a.giveUpStatus = p.globalStatus
		a.holdUntil(p.globalUntil, Paused)
	}
	if len(p.byEndpoint) > 0 {
		p.holdForEndpoint(a)
	}
	if now.Before(p.guessedUntil) {
		a.holdOnGuess(p.guessedUntil, Paused)
	}
}

func (p *pause) holdForEndpoint(a *attempt) {
	until, paused := p.byEndpoint[a.route().endpoint]
	if !paused {
		return
	}
	if a.modelUnknown {
		a.holdOnGuess(until, Paused) // the refusal may have been for another model
	} else {
		a.holdUntil(until, Paused)
	}
}

// cancelGuess is called when a probe of endpoint has succeeded. If the guess rests on
// what another endpoint was told, it ends the guess and returns true.
func (p *pause) cancelGuess(endpoint string, now time.Time) bool {
	if now.Before(p.byEndpoint[endpoint]) {
		return false
	}
	for _, until := range p.byEndpoint {
		if now.Before(until) && until.Equal(p.guessedUntil) {
			p.guessedUntil = time.Time{}
			return true
		}
	}
	return false
}
