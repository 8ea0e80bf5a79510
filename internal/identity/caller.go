// Package identity learns who is calling from a request's credentials.
package identity

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"unicode"

	"github.com/noren/noren/internal/calendar"
)

// A Caller is who sent a request. An unknown caller has only a plan.
type Caller struct {
	Client string
	Group  string
	Plan   string // lower case; empty for a known caller without one

	// These come from a verified token.
	User   string
	Claims map[string]string

	// Limits are the client's own, as the JSON that a lookup has given. They may be empty.
	Limits string

	// The calendars of the client's own quotas, and of its group's.
	Calendar, GroupCalendar calendar.Calendar
}

// IsKnown reports whether anything is known of the caller, if only that it is anonymous.
func (c *Caller) IsKnown() bool {
	return c.Client != "" || c.User != "" || c.Plan != "" || len(c.Claims) > 0
}

// combine fills an empty caller from a key's owner and a token's holder. Either may be
// nil. The key's plan comes before the token's.
func (c *Caller) combine(client, user *Caller) {
	if client != nil {
		*c = *client
	}
	if user != nil {
		c.User = user.User
		c.Claims = user.Claims
		c.Plan = cmp.Or(c.Plan, user.Plan)
	}
	if client == nil && user == nil {
		c.Plan = Anonymous
	}
}

// HeaderPrefix starts the names of the headers that only noren may set.
const HeaderPrefix = "X-Noren-"

// AddHeaders names the caller in the headers of a request on its way to the API.
func (c *Caller) AddHeaders(add func(name, value string)) {
	if c.Client != "" {
		add("X-Noren-Client", c.Client)
	}
	if c.User != "" {
		add("X-Noren-User", c.User)
	}
	if c.Plan != "" {
		add("X-Noren-Plan", c.Plan)
	}
}

const maxNameBytes = 256

// ValidName reports whether text can name a client, group, user or plan. Those names
// are sent in headers.
func ValidName(text string) bool {
	return text != "" && len(text) <= maxNameBytes && !strings.ContainsFunc(text, unicode.IsControl)
}

// A Scalar is the text of a JSON string or number. It is empty or a valid name.
type Scalar string

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Scalar) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		var number json.Number
		if err := json.Unmarshal(data, &number); err != nil {
			return err
		}
		text = number.String()
	}
	if text != "" && !ValidName(text) {
		return errors.New("not a name")
	}
	*s = Scalar(text)
	return nil
}
