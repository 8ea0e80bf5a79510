package config

import (
	"maps"

	"github.com/noren/noren/internal/calendar"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
)

// Rules returns the config's rules, ready for an engine. They identify callers
// through sources.
func (c *Config) Rules(sources Sources) (*rule.Set, error) {
	spec := rule.Spec{Settings: c.Settings, Identity: c.resolver(sources), Rules: c.Limits, Capacities: c.Capacities}
	if sources.Lookup != nil {
		spec.ParseOverrides = c.overrideParser(sources.onFailure)
	}
	for _, route := range c.Routes {
		spec.Routes = append(spec.Routes, &route.Route)
	}
	return rule.NewSet(spec)
}

func (c *Config) resolver(sources Sources) identity.Resolver {
	resolver := identity.Resolver{
		Locations: c.APIKey,
		Lookup:    sources.Lookup,
		Clients:   make(map[identity.Digest]*identity.Caller, len(c.Clients)),
	}
	if sources.Tokens != nil { // a nil pointer would make an interface that is not nil
		resolver.Tokens = sources.Tokens
	}
	groups := groupCalendars(c.Clients)
	for _, client := range c.Clients {
		caller := client.Caller
		caller.GroupCalendar = caller.Calendar
		if caller.Group != "" {
			caller.GroupCalendar = groups[caller.Group]
		}
		for _, digest := range client.Keys {
			resolver.Clients[digest] = &caller
		}
	}
	return resolver
}

// groupCalendars gives each group the zone and the start that its clients agree
// on. One counter cannot follow two calendars.
func groupCalendars(clients []*Client) map[string]calendar.Calendar {
	firstGiven := map[string]calendar.Calendar{}
	for _, client := range clients {
		firstGiven[client.Group] = firstGiven[client.Group].Or(client.Calendar)
	}
	agreed := maps.Clone(firstGiven)
	for _, client := range clients {
		own := client.Calendar
		first := firstGiven[client.Group]
		group := agreed[client.Group]
		if own.Zone != nil && own.Zone != first.Zone {
			group.Zone = nil
		}
		if own.Starts != (calendar.Start{}) && own.Starts != first.Starts {
			group.Starts = calendar.Start{}
		}
		agreed[client.Group] = group
	}
	return agreed
}
