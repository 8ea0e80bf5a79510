package engine

import (
	"errors"
	"unsafe"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// counterNames spells the names of a request's counters into one reused buffer. The
// strings point into it. They stay as they are until it is reset, and no store keeps one.
type counterNames struct{ buffer []byte }

func (n *counterNames) reset() { n.buffer = n.buffer[:0] }

func (n *counterNames) from(start int) string {
	return unsafe.String(&n.buffer[start], len(n.buffer)-start)
}

// readKey puts the request's key under r at the end of the buffer, and returns it.
func (n *counterNames) readKey(r *rule.Rule, source key.Source) (storedKey string, missing *key.Part, err error) {
	start := len(n.buffer)
	n.buffer, missing, err = r.Key.Append(n.buffer, source)
	if err != nil {
		return "", nil, err
	}
	return n.from(start), missing, nil
}

// name sets the names of c's counters. Its key must be the last that was read.
func (n *counterNames) name(c *charge, storedKey string, s *rule.Subject) error {
	c.counter = n.firstCounter(c, storedKey, &s.Caller)
	if err := n.nameOverrides(c, s); err != nil && !c.rule.DryRun {
		return err
	}
	if c.secondCounter == "" && c.rule.HasSecondCounter(c.limit, &s.Caller) {
		start := len(n.buffer)
		n.buffer = append(n.buffer, storedKey...)
		n.buffer = c.rule.AppendSecondSuffix(n.buffer, c.limit, &s.Caller)
		c.secondCounter = n.from(start)
	}
	return nil
}

// firstCounter extends the last key that was read.
func (n *counterNames) firstCounter(c *charge, storedKey string, caller *identity.Caller) string {
	start := len(n.buffer) - len(storedKey)
	n.buffer = c.rule.AppendFirstSuffix(n.buffer, c.limit, caller)
	return n.from(start)
}

// usageOnlyCounter extends the last key that was read.
func (n *counterNames) usageOnlyCounter(r *rule.Rule, storedKey string, caller *identity.Caller, sharedModel string) string {
	start := len(n.buffer) - len(storedKey)
	n.buffer = r.AppendUsageOnlySuffix(n.buffer, caller, sharedModel)
	return n.from(start)
}

// reportedKey returns the name of the request's key in r's report.
func (n *counterNames) reportedKey(r *rule.Rule, source key.Source) string {
	start := len(n.buffer)
	n.buffer = r.Key.AppendReported(n.buffer, source)
	return n.from(start)
}

var errOverrides = errors.New("the request's method is overridden twice with different values")

// nameOverrides gives c a second counter if a method override leads to another
// key, since there is no telling whether the upstream heeds it.
func (n *counterNames) nameOverrides(c *charge, s *rule.Subject) error {
	for method := 1; method < len(s.Methods); method++ {
		source := s.KeySource(c.rule)
		source.MethodIndex = method
		storedKey, _, err := n.readKey(c.rule, source)
		if err != nil {
			return err
		}
		name := n.firstCounter(c, storedKey, &s.Caller)
		switch {
		case name == c.counter || name == c.secondCounter:
		case c.secondCounter != "":
			return errOverrides
		default:
			c.secondCounter = name
			c.secondIsOverride = true
		}
	}
	return nil
}
