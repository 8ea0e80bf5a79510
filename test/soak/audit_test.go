//go:build unix

package soak

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
)

const clockFormat = "15:04:05.000"

// A claim is the outcome of a check over a span of time. Whether it met an edge
// is decided later, once the gateways' logs have told of their outages.
type claim struct {
	span    span
	failure string // empty if it held
}

// An audit collects the claims.
type audit struct {
	mu     sync.Mutex
	claims map[subject][]claim
}

type subject struct {
	*check
	deployment *deployment
}

func (s subject) String() string {
	return fmt.Sprintf("promise %d on %s: %s", s.promise, s.deployment.name, s.says)
}

// add notes a claim. It asks for the details only of one that fails.
func (a *audit) add(c *check, d *deployment, over span, held bool, details func() string) {
	made := claim{span: over}
	if !held {
		made.failure = fmt.Sprintf("at %s for %v: %s", over.from.Format(clockFormat), over.length(), details())
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.claims == nil {
		a.claims = map[subject][]claim{}
	}
	a.claims[subject{c, d}] = append(a.claims[subject{c, d}], made)
}

// A finding is how the claims on one subject stand.
type finding struct {
	subject
	held, excused int
	failures      []string
}

func (a *audit) findings(deployments []*deployment) (all []finding) {
	a.mu.Lock()
	claims := maps.Clone(a.claims)
	a.mu.Unlock()
	for _, c := range checks {
		for _, d := range deployments {
			f := finding{subject: subject{c, d}}
			if c.where&d.place == 0 && len(claims[f.subject]) == 0 {
				continue
			}
			for _, made := range claims[f.subject] {
				switch {
				case c.unless != 0 && d.timeline.count(c.unless, made.span) > 0:
					f.excused++
				case made.failure == "":
					f.held++
				default:
					f.failures = append(f.failures, made.failure)
				}
			}
			all = append(all, f)
		}
	}
	return all
}

func (f finding) isUntested() bool {
	return f.where&f.deployment.place != 0 && f.held == 0 && len(f.failures) == 0
}

func (a *audit) untested(p phase, deployments ...*deployment) (subjects []string) {
	for _, f := range a.findings(deployments) {
		if f.phase == p && f.isUntested() {
			subjects = append(subjects, f.String())
		}
	}
	return subjects
}

func (a *audit) anyBroken(deployments ...*deployment) bool {
	return slices.ContainsFunc(a.findings(deployments), func(f finding) bool { return len(f.failures) > 0 })
}

func (a *audit) report(t *testing.T, deployments ...*deployment) {
	t.Helper()
	for _, f := range a.findings(deployments) {
		t.Logf("%7d held, %5d at an edge: %v", f.held, f.excused, f.subject)
		if f.isUntested() {
			t.Errorf("NEVER TESTED: %v", f.subject)
		}
		for _, failure := range f.failures[:min(5, len(f.failures))] {
			t.Errorf("BROKEN (%d times): %v\n%s", len(f.failures), f.subject, failure)
		}
	}
}

// events counts the faults and the kinds of traffic that have really happened.
type events struct {
	mu     sync.Mutex
	counts map[string]int
}

func (e *events) count(name string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.counts == nil {
		e.counts = map[string]int{}
	}
	e.counts[name]++
}

func (e *events) times(name string) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.counts[name]
}

func (e *events) missing(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return e.times(name) > 0 })
}

func (e *events) report(t *testing.T, names []string) {
	t.Helper()
	for _, name := range names {
		t.Logf("%7d times: %s", e.times(name), name)
	}
	for _, name := range e.missing(names) {
		t.Errorf("NEVER HAPPENED: %s", name)
	}
}
