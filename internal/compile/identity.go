package compile

import (
	"cmp"
	"maps"
	"reflect"

	"github.com/noren/noren/internal/calendar"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/token"
)

// Sources learn of callers at run time, and remember them. They outlive a reload
// that leaves their settings alone, so an outage during it loses nobody.
type Sources struct {
	Lookup *identity.Lookup
	Tokens *token.Verifier
}

// For returns the sources that c needs, keeping those of s that still serve.
// New ones report failures to trouble, with a sentence and its cause.
func (s Sources) For(c *config.Config, trouble func(what string, cause error)) (next Sources) {
	if c.Lookup != nil {
		if next.Lookup = s.Lookup; s.Lookup == nil || s.Lookup.Options() != *c.Lookup {
			next.Lookup = identity.NewLookup(*c.Lookup, s.Lookup, func(err error) {
				trouble("The client lookup failed: known keys keep their last answer, and new ones get 503.", err)
			})
		}
	}
	if c.JWT != nil {
		if next.Tokens = s.Tokens; s.Tokens == nil || !reflect.DeepEqual(s.Tokens.Options(), *c.JWT) {
			next.Tokens = token.NewVerifier(*c.JWT, s.Tokens, func(err error) {
				trouble("The JWKS cannot be fetched: tokens are checked against the last keys seen, if any.", err)
			})
		}
	}
	return next
}

// Close drops the sources' idle connections.
func (s Sources) Close() {
	if s.Lookup != nil {
		s.Lookup.Close()
	}
	if s.Tokens != nil {
		s.Tokens.Close()
	}
}

func resolver(c *config.Config, sources Sources) identity.Resolver {
	r := identity.Resolver{
		Place: c.APIKey, Lookup: sources.Lookup,
		Clients: make(map[identity.Digest]*identity.Caller, len(c.Clients)),
	}
	if sources.Tokens != nil {
		r.Tokens = sources.Tokens
	}
	groups := groupCalendars(c.Clients)
	for _, client := range c.Clients {
		caller := client.Caller
		if caller.GroupCalendar = caller.Calendar; caller.Group != "" {
			caller.GroupCalendar = groups[caller.Group]
		}
		for _, digest := range client.Keys {
			r.Clients[digest] = &caller
		}
	}
	return r
}

// groupCalendars gives each group the zone and the start that its clients agree
// on. One counter cannot follow two calendars.
func groupCalendars(clients []*config.Client) map[string]calendar.Calendar {
	agreed := map[string]calendar.Calendar{}
	for _, client := range clients {
		agreed[client.Group] = agreed[client.Group].Or(client.Calendar)
	}
	first := maps.Clone(agreed)
	for _, client := range clients {
		own, group := client.Calendar, agreed[client.Group]
		if cmp.Or(own.Zone, first[client.Group].Zone) != first[client.Group].Zone {
			group.Zone = nil
		}
		if cmp.Or(own.Starts, first[client.Group].Starts) != first[client.Group].Starts {
			group.Starts = calendar.Start{}
		}
		agreed[client.Group] = group
	}
	return agreed
}
