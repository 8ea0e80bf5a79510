package config

import (
	"cmp"
	"maps"

	"github.com/noren/noren/internal/calendar"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
)

// Rules returns the config's rules, ready for an engine. They identify callers
// through sources.
func (c *Config) Rules(sources Sources) (*rule.Set, error) {
	spec := rule.Spec{Settings: c.Settings, Identity: c.resolver(sources), Rules: c.Limits}
	for _, route := range c.Routes {
		spec.Routes = append(spec.Routes, &route.Route)
	}
	return rule.NewSet(spec)
}

func (c *Config) resolver(sources Sources) identity.Resolver {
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
		caller.GroupCalendar = caller.Calendar
		if caller.Group != "" {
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
func groupCalendars(clients []*Client) map[string]calendar.Calendar {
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
