package header

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A fieldGroup is the values that describe one budget, gathered from several fields.
type fieldGroup struct {
	limits      string // joined with commas
	remaining   string // joined with commas
	resets      []string
	perEndpoint bool
}

// add takes the value of the figure "limit", "remaining", "reset" or "resettime".
func (g *fieldGroup) add(figure, value string) {
	switch figure {
	case "limit":
		g.limits += "," + value
	case "remaining":
		g.remaining += "," + value
	default:
		g.resets = append(g.resets, value)
	}
}

func isFigure(word string) bool {
	return word == "limit" || word == "remaining" || word == "reset" || word == "resettime"
}

// fieldGroups are keyed by what a field's name holds besides its prefix and its figure.
// That is "tokens" for X-RateLimit-Remaining-Tokens, and "" for X-RateLimit-Remaining.
type fieldGroups map[string]*fieldGroup

func groupFields(fields map[string]string) fieldGroups {
	groups := fieldGroups{}
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		groups.addField(field, fields[field])
	}
	return groups
}

func (groups fieldGroups) named(name string) *fieldGroup {
	if groups[name] == nil {
		groups[name] = &fieldGroup{}
	}
	return groups[name]
}

// twitterDailyField matches the daily limits that X (Twitter) keeps beside those of 15 minutes.
var twitterDailyField = regexp.MustCompile(`^x-(user|app)-limit-24hour-(limit|remaining|reset)$`)

func (groups fieldGroups) addField(field, value string) {
	if match := twitterDailyField.FindStringSubmatch(field); match != nil {
		g := groups.named(match[1] + "-24hour")
		g.add(match[2], value)
		g.perEndpoint = true
		return
	}
	vendor, words, ok := splitFieldName(field)
	if !ok {
		return
	}

	figureIndex := slices.IndexFunc(words, isFigure)
	switch {
	case figureIndex >= 0:
		figure := words[figureIndex]
		otherWords := slices.Delete(words, figureIndex, figureIndex+1)
		g := groups.named(strings.Join(otherWords, "-"))
		g.add(figure, value)
		if field == "x-rate-limit-reset" { // X (Twitter) spells it so, and counts each endpoint apart
			g.perEndpoint = true
		}
	case field == "x-rate-limit": // Zendesk's limit for the whole account
		groups.named("").add("limit", value)
	case field == "ratelimit": // draft 7
		pairs := parsePairs(value)
		g := groups.named("")
		g.add("limit", pairs["limit"])
		g.add("remaining", pairs["remaining"])
		g.add("reset", pairs["reset"])
	case vendor == "zendesk-":
		pairs := parsePairs(value)
		g := groups.named(strings.Join(words, "-"))
		g.add("limit", pairs["total"])
		g.add("remaining", pairs["remaining"])
		g.add("reset", pairs["resets"])
		g.perEndpoint = true
	}
}

// splitFieldName returns what comes before "ratelimit" or "rate-limit" in a field's
// name, and the words that come after it, without a final "after".
func splitFieldName(field string) (vendor string, words []string, ok bool) {
	field = strings.Replace(field, "rate-limit", "ratelimit", 1)
	vendor, rest, ok := strings.Cut(field, "ratelimit")
	rest = strings.TrimSuffix(rest, "-after")
	words = strings.FieldsFunc(rest, func(c rune) bool { return c == '-' })
	return vendor, words, ok
}
