package nginx

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/importer"
)

// A lookupTable is a geo or map block, which defines one variable in terms of another.
type lookupTable struct {
	*directive
	input        string // the variable that it looks up
	rows         []row
	defaultValue string
}

type row struct {
	input string         // or the regular expression
	regex *regexp.Regexp // nil unless it is one
	value string
}

// readRow reads an entry that has one value.
func readRow(entry *directive) (row, error) {
	expression, isRegex := strings.CutPrefix(entry.name, "~")
	if !isRegex {
		input := strings.TrimPrefix(entry.name, `\`) // it escapes an input that looks like an option
		return row{input: input, value: entry.arg(0)}, nil
	}
	if rest, ignoresCase := strings.CutPrefix(expression, "*"); ignoresCase {
		expression = ignoreCase + rest
	}
	regex, err := regexp.Compile(expression)
	if err != nil {
		return row{}, errors.New("has an expression that is not in RE2 syntax at " + entry.position())
	}
	return row{input: expression, regex: regex, value: entry.arg(0)}, nil
}

func readTable(d *directive) (*lookupTable, error) {
	table := &lookupTable{directive: d, input: "$remote_addr"} // geo's default
	if len(d.args) == 2 {
		table.input = d.arg(0)
	}
	seen := map[string]bool{}
	for _, entry := range d.body {
		lowerName := strings.ToLower(entry.name)
		switch {
		case entry.name == "volatile" && len(entry.args) == 0:
			// This only turns off nginx's caching of the value.
		case len(entry.args) != 1 || seen[lowerName]:
			return nil, fmt.Errorf("has an option or a repeated entry at %s", entry.position())
		case entry.name == "default":
			table.defaultValue = entry.arg(0)
		default:
			seen[lowerName] = true
			r, err := readRow(entry)
			if err != nil {
				return nil, err
			}
			table.rows = append(table.rows, r)
		}
	}
	return table, nil
}

// readChainedTable is like readTable, but it merges a map with the geo block whose
// result it looks up. That pair is nginx's usual way to exempt addresses.
func (t *translator) readChainedTable(d *directive) (*lookupTable, error) {
	table, err := readTable(d)
	if err != nil {
		return nil, err
	}
	inputDefinition := t.variables[variableName(table.input)]
	if d.name != "map" || inputDefinition == nil || inputDefinition.name != "geo" {
		return table, nil
	}
	geo, err := readTable(inputDefinition)
	if err != nil {
		return nil, err
	}
	geo.defaultValue = table.lookUp(geo.defaultValue)
	for i := range geo.rows {
		geo.rows[i].value = table.lookUp(geo.rows[i].value)
	}
	return geo, nil
}

// lookUp tries the plain entries first and then the expressions, as nginx does.
func (tb *lookupTable) lookUp(input string) string {
	for _, row := range tb.rows {
		if row.regex == nil && strings.EqualFold(row.input, input) {
			return row.value
		}
	}
	for _, row := range tb.rows {
		if row.regex != nil && row.regex.MatchString(input) {
			return row.value
		}
	}
	return tb.defaultValue
}

// resolveTable narrows key to the requests for which a table gives a value. It returns
// that value, which is the next expression to resolve, or "" if key is complete.
func (t *translator) resolveTable(key *zoneKey, d *directive) (next string, err error) {
	table, err := t.readChainedTable(d)
	if err != nil {
		return "", err
	}
	if table.fallsBackOnAddress() {
		key.addPart(namedKeyPart(table.input)) // noren falls back in the same way
		return "", nil
	}
	if table.mapsAPIKeys() {
		return "", t.addClients(key, table)
	}
	if err := key.narrowBy(table); err != nil {
		return "", err
	}
	next, err = table.onlyValue()
	if d.name == "geo" {
		return "", err // a geo block's values are fixed text, even if they have a $
	}
	return next, err
}

// narrowBy adds the conditions under which table gives a value that is not empty.
func (k *zoneKey) narrowBy(table *lookupTable) error {
	field, exceptions, err := table.exceptions()
	if err != nil {
		return err
	}
	countsByDefault := table.defaultValue != ""
	if len(exceptions) == 0 {
		if !countsByDefault {
			return errors.New("is always empty")
		}
		return nil
	}

	selection := importer.Selection{Match: []importer.Condition{{field: exceptions}}}
	if countsByDefault {
		selection, _ = selection.Not()
	} else if field == "method" && slices.Contains(exceptions, "GET") && !slices.Contains(exceptions, "HEAD") {
		selection.Except = []importer.Condition{{field: {"HEAD"}}} // in a match, GET covers HEAD
	}
	var ok bool
	if k.selection, ok = k.selection.And(selection); !ok {
		return errors.New("narrows by " + field + " a second time")
	}
	return nil
}

// fallsBackOnAddress reports whether the table gives a header, cookie or query parameter
// if the request has it, and otherwise the caller's address.
func (tb *lookupTable) fallsBackOnAddress() bool {
	isPresenceTest := func(r row) bool { return r.input == "" || (r.regex != nil && anyText.MatchString(r.input)) }
	if tb.name != "map" || namedKeyPart(tb.input) == "" || !isAll(tb.rows, isPresenceTest) {
		return false
	}
	return builtInKeyPart(tb.lookUp("")) == "ip" && variableName(tb.lookUp("x")) == variableName(tb.input)
}

// anyText matches the usual expressions for a value that is not empty.
var anyText = regexp.MustCompile(`^\^?\(?\.\+?\)?\$?$`)

func isAll(rows []row, test func(row) bool) bool {
	return !slices.ContainsFunc(rows, func(r row) bool { return !test(r) })
}

// onlyValue returns the table's one value that is not empty. It fails if there are several.
func (tb *lookupTable) onlyValue() (string, error) {
	value := tb.defaultValue
	for _, row := range tb.rows {
		if value == "" {
			value = row.value
		} else if row.value != "" && row.value != value {
			return "", errors.New(`gives several keys, and only one key or "" is translated`)
		}
	}
	return value, nil
}

// isException reports whether r's requests are counted while the default's are not, or
// the other way round.
func (tb *lookupTable) isException(r row) bool {
	rowCounts := r.value != ""
	defaultCounts := tb.defaultValue != ""
	return rowCounts != defaultCounts
}

// exceptions returns the inputs that are exceptions to the default, and the field of a
// condition that matches them.
func (tb *lookupTable) exceptions() (field string, inputs []string, err error) {
	variable := variableName(tb.input)
	switch {
	case variable == "$remote_addr":
		inputs, err = tb.exceptionalNetworks()
		return "ip", inputs, err
	case variable == "$request_method" && tb.name == "map":
		return "method", tb.exceptionalMethods(), nil
	case variable == "$uri" && tb.name == "map":
		inputs, err = tb.exceptionalPaths()
		return "path_regex", inputs, err
	case strings.HasPrefix(namedKeyPart(tb.input), "header:") && tb.name == "map":
		inputs, err = tb.exceptionalValues()
		return namedKeyPart(tb.input), inputs, err
	default:
		return "", nil, fmt.Errorf("looks up %s, and only an address, method, $uri or header is translated", importer.Excerpt(tb.input))
	}
}

var commonMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}

// exceptionalMethods tries the common methods, and any other that the table lists.
func (tb *lookupTable) exceptionalMethods() (methods []string) {
	candidates := slices.Clone(commonMethods)
	for _, r := range tb.rows {
		if r.regex == nil {
			candidates = appendNew(candidates, strings.ToUpper(r.input))
		}
	}
	for _, method := range candidates {
		if tb.isException(row{value: tb.lookUp(method)}) {
			methods = append(methods, method)
		}
	}
	return methods
}

func (tb *lookupTable) exceptionalPaths() (expressions []string, err error) {
	if !isAll(tb.rows, tb.isException) {
		return nil, errors.New("has both paths that it counts and paths that it exempts")
	}
	for _, r := range tb.rows {
		if r.regex == nil {
			r.input = ignoreCase + "^" + regexp.QuoteMeta(r.input) + "$"
		}
		expressions = append(expressions, r.input)
	}
	return expressions, nil
}

func (tb *lookupTable) exceptionalValues() (values []string, err error) {
	for _, r := range tb.rows {
		if r.regex != nil || r.input == "" || r.input == "*" {
			return nil, errors.New("has a pattern, and noren matches a header by its whole value")
		}
		if tb.isException(r) {
			values = append(values, r.input)
		}
	}
	return values, nil
}

func (tb *lookupTable) exceptionalNetworks() (networks []string, err error) {
	var exceptions, likeDefault []netip.Prefix
	for _, row := range tb.rows {
		network, err := config.ParseNetwork(row.input)
		rangeInMap := tb.name == "map" && strings.Contains(row.input, "/") // a map only compares text
		if err != nil || rangeInMap || row.regex != nil {
			return nil, fmt.Errorf("lists %q, which is not an address that it can match", row.input)
		}
		if tb.isException(row) {
			exceptions = append(exceptions, network)
		} else {
			likeDefault = append(likeDefault, network)
		}
	}
	for _, network := range exceptions {
		// The most specific entry wins, so a wider one does not cut into this network.
		isWider := func(other netip.Prefix) bool { return other.Bits() < network.Bits() }
		holes := slices.DeleteFunc(slices.Clone(likeDefault), isWider)
		for _, piece := range subtract(network, holes) {
			networks = append(networks, piece.String())
		}
	}
	return networks, nil
}
