package header

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/dunglas/httpsfv"
)

// A Response gives access to a response's headers, by names in any letter case.
type Response interface {
	Values(name string) []string
	Del(name string)
}

// Reconcile makes f and an upstream's headers fit to be sent together. Of two
// descriptions of a single limit, the stricter stays. Lists are joined.
func (f *Fields) Reconcile(upstream Response) {
	f.keepStricter(upstream, xRateLimitFields)
	f.keepStricter(upstream, draft6Fields)
	for i := range slices.Backward(f.fields) {
		name := f.fields[i].name
		theirs := upstream.Values(name)
		if len(theirs) == 0 {
			continue
		}
		switch name {
		case "Vary", "Access-Control-Expose-Headers":
			// Both sides' lines are sent.
		case stateField, policyField:
			joined := joinPolicies(string(f.value(i)), theirs)
			f.remove(name)
			f.Add(name, joined)
			upstream.Del(name)
		case idField:
			f.keepUpstreamsID(upstream, theirs[0], f.value(i))
		default:
			upstream.Del(name)
		}
	}
}

// The fields for our id of a request, and for another that the upstream has given it.
const (
	idField         = "X-Request-Id"
	upstreamIDField = "X-Upstream-Request-Id"
)

// keepUpstreamsID moves an id of the upstream's own to another field. The caller needs
// ours to find the log's line, and theirs to ask a provider about the request.
func (f *Fields) keepUpstreamsID(upstream Response, theirs string, ours []byte) {
	if theirs != string(ours) {
		upstream.Del(upstreamIDField)
		f.Add(upstreamIDField, theirs)
	}
	upstream.Del(idField)
}

// keepStricter settles whose description of a single limit is sent. If it is ours,
// Reconcile goes on to delete the upstream's fields that have the same names.
func (f *Fields) keepStricter(upstream Response, names separateFields) {
	i := slices.IndexFunc(f.fields, func(ours field) bool { return ours.name == names.remaining })
	if i < 0 {
		return
	}
	if isStricter(upstream.Values(names.remaining), f.value(i)) {
		f.remove(names.limit, names.remaining, names.reset)
		if names == draft6Fields {
			f.remove(policyField)
		}
		return
	}
	upstream.Del(names.reset) // we may have no reset to replace it with
	if names == xRateLimitFields {
		upstream.Del("Date") // callers measure our reset against it, so it must be ours too
	}
}

// MergeInto adds the fields to a response that may have the upstream's own.
func (f *Fields) MergeInto(response http.Header) {
	f.Reconcile(response)
	for name, value := range f.All() {
		// Header.Add would change the spelling of RateLimit to Ratelimit.
		response[name] = append(response[name], string(value))
	}
}

// isStricter reports whether the upstream shows less remaining than we do.
func isStricter(theirs []string, ours []byte) bool {
	if len(theirs) == 0 {
		return false
	}
	first := theirs[0]
	if end := strings.IndexAny(first, ",;"); end >= 0 {
		first = first[:end]
	}
	theirRemaining, err := strconv.ParseFloat(strings.TrimSpace(first), 64)
	ourRemaining, _ := strconv.ParseFloat(string(ours), 64)
	return err == nil && theirRemaining < ourRemaining
}

// joinPolicies appends the upstream's named policies to ours. It leaves out what
// would make callers discard the whole field: another syntax, or a name twice.
func joinPolicies(ours string, theirs []string) string {
	list, _ := httpsfv.UnmarshalList([]string{ours})
	others, err := httpsfv.UnmarshalList(theirs)
	if err != nil || policyName(list[0]) == "" {
		return ours
	}
	taken := map[string]bool{"": true} // members without a name are left out too
	for _, member := range list {
		taken[policyName(member)] = true
	}
	for _, member := range others {
		if name := policyName(member); !taken[name] {
			taken[name] = true
			list = append(list, convertToDraftOf(list[0], member))
		}
	}
	joined, err := httpsfv.Marshal(list)
	if err != nil {
		return ours
	}
	return joined
}

// The parameters of the RateLimit field that the drafts name differently.
var (
	draft8ToDraft12 = map[string]string{"r": "a", "t": "w"}
	draft12ToDraft8 = map[string]string{"a": "r", "w": "t"}
)

// convertToDraftOf rewrites a named member of the upstream's list in the draft that ours
// follows, since a caller reads a list in one draft only.
func convertToDraftOf(ours, theirs httpsfv.Member) httpsfv.Member {
	ourItem, _ := ours.(httpsfv.Item)
	theirItem, _ := theirs.(httpsfv.Item)
	converted := httpsfv.NewItem(theirItem.Value)
	_, quotesNames := ourItem.Value.(string)
	if token, isToken := theirItem.Value.(httpsfv.Token); isToken && quotesNames {
		converted.Value = string(token) // draft 8 requires quotes, and draft 12 allows them
	}

	var renamed map[string]string
	switch {
	case hasParameter(ourItem, "a") && !hasParameter(theirItem, "a"):
		renamed = draft8ToDraft12
	case hasParameter(ourItem, "r") && !hasParameter(theirItem, "r"):
		renamed = draft12ToDraft8
	}
	for _, name := range theirItem.Params.Names() {
		value, _ := theirItem.Params.Get(name)
		converted.Params.Add(cmp.Or(renamed[name], name), value)
	}
	return converted
}

func hasParameter(item httpsfv.Item, name string) bool {
	_, has := item.Params.Get(name)
	return has
}
