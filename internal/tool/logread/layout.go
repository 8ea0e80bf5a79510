package logread

import (
	"net/http"
	"slices"
	"strings"
)

// A layout says which of a line's values hold each field. It is worked out once from
// their names, be they a format's variables, W3C's columns or the members of JSON.
type layout struct {
	dialect string // may be empty

	columns [fieldCount][]int // the best first

	requestHeaders, responseHeaders []namedColumn
	costs                           []namedColumn // by limit
}

type namedColumn struct {
	name   string
	column int
}

var nameNoise = strings.NewReplacer("_", "", "-", "", ".", "", "@", "", " ", "")

func plainName(name string) string { return nameNoise.Replace(strings.ToLower(name)) }

// spellings returns a name in lower case, and then without each of its containers in turn.
func spellings(name string) []string {
	name = strings.ToLower(strings.TrimSpace(name))
	all := []string{name}
	for {
		container, rest, isNested := strings.Cut(name, ".")
		if !isNested || !slices.Contains(containers, container) {
			return all
		}
		name = rest
		all = append(all, name)
	}
}

// A nameIndex finds columns by their plain names.
type nameIndex map[string][]int

func (index nameIndex) find(names string) (columns []int) {
	for name := range strings.FieldsSeq(names) {
		columns = append(columns, index[plainName(name)]...)
	}
	return columns
}

func newLayout(names []string) *layout {
	l := &layout{}
	index := nameIndex{}
	for column, name := range names {
		for _, spelling := range spellings(name) {
			plain := plainName(spelling)
			index[plain] = append(index[plain], column)
			l.addIfHeader(spelling, column)
		}
		if container, limit, _ := strings.Cut(name, "."); strings.EqualFold(container, "costs") {
			l.costs = append(l.costs, namedColumn{name: limit, column: column})
		}
	}
	for header, names := range headerNames {
		for _, column := range index.find(names) {
			l.requestHeaders = append(l.requestHeaders, namedColumn{name: header, column: column})
		}
	}

	var own dialect
	if i := slices.IndexFunc(dialects, func(d dialect) bool { return index.find(d.marker) != nil }); i >= 0 {
		own = dialects[i]
	}
	l.dialect = own.name
	for f := range fieldCount {
		l.columns[f] = index.find(own.names[f] + " " + commonNames[f])
	}
	return l
}

func (l *layout) addIfHeader(name string, column int) {
	if header, found := cutAnyPrefix(name, responseHeaderPrefixes); found {
		l.responseHeaders = append(l.responseHeaders, namedColumn{name: canonicalHeader(header), column: column})
	} else if header, found := requestHeaderOf(name); found {
		l.requestHeaders = append(l.requestHeaders, namedColumn{name: canonicalHeader(header), column: column})
	}
}

func requestHeaderOf(name string) (header string, found bool) {
	if header, found := cutAnyPrefix(name, requestHeaderPrefixes); found {
		return header, true
	}
	if strings.HasPrefix(name, "x-") || strings.HasPrefix(name, "x_") {
		return name, true
	}
	// Traefik's prefix also begins fields that are not headers, such as nginx's request_time.
	header, found = strings.CutPrefix(name, "request_")
	looksLikeHeader := strings.Contains(header, "-") || header == "authorization" || header == "cookie"
	return header, found && looksLikeHeader
}

func cutAnyPrefix(text string, prefixes []string) (rest string, found bool) {
	for _, prefix := range prefixes {
		if rest, found := strings.CutPrefix(text, prefix); found {
			return rest, true
		}
	}
	return "", false
}

func canonicalHeader(name string) string {
	name = strings.TrimSuffix(name, ")")
	name = strings.ReplaceAll(name, "_", "-")
	return http.CanonicalHeaderKey(name)
}

func (l *layout) hasAny(fields ...field) bool {
	return slices.ContainsFunc(fields, func(f field) bool { return len(l.columns[f]) > 0 })
}

func (l *layout) hasTime() bool    { return l.hasAny(arrivalTime, endTime) }
func (l *layout) hasAddress() bool { return l.hasAny(address, addressAndPort, leadingFields) }
func (l *layout) hasRequest() bool { return l.hasAny(requestLine, target, path) }
