package nginx

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/noren/noren/internal/config"
)

// A lookupTable is a geo or map block, which defines one variable in terms of another.
type lookupTable struct {
	*directive
	input        string // the variable that it looks up
	rows         []row
	defaultValue string
}

type row struct {
	input string
	value string
}

func readTable(d *directive) (*lookupTable, error) {
	table := &lookupTable{directive: d, input: "$remote_addr"} // geo's default
	if len(d.args) == 2 {
		table.input = d.arg(0)
	}
	seen := map[string]bool{}
	for _, entry := range d.body {
		lowerName := strings.ToLower(entry.name)
		isRegex := strings.HasPrefix(entry.name, "~")
		switch {
		case entry.name == "volatile" && len(entry.args) == 0:
			// This only turns off nginx's caching of the value.
		case len(entry.args) != 1 || isRegex || seen[lowerName]:
			return nil, fmt.Errorf("has a pattern, an option or a repeated entry at %s", entry.position())
		case entry.name == "default":
			table.defaultValue = entry.arg(0)
		default:
			seen[lowerName] = true
			input := strings.TrimPrefix(entry.name, `\`) // it escapes an input that looks like an option
			table.rows = append(table.rows, row{input: input, value: entry.arg(0)})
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

func (tb *lookupTable) lookUp(input string) string {
	for _, row := range tb.rows {
		if strings.EqualFold(row.input, input) {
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

	condition := field + ": " + quoteList(exceptions)
	if countsByDefault {
		k.except = append(k.except, condition)
		return nil
	}
	hasSameField := func(other string) bool { return strings.HasPrefix(other, field) }
	if slices.ContainsFunc(k.match, hasSameField) {
		return errors.New("narrows by " + field + " a second time")
	}
	k.match = append(k.match, condition)
	if slices.Contains(exceptions, "GET") && !slices.Contains(exceptions, "HEAD") {
		k.except = append(k.except, "method: HEAD") // in noren, GET also matches HEAD
	}
	return nil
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
		inputs, err = tb.exceptionalMethods()
		return "method", inputs, err
	default:
		return "", nil, fmt.Errorf("looks up %s, and only addresses, methods and API keys are translated", tb.input)
	}
}

var methodName = regexp.MustCompile(`^[A-Za-z]+$`)

func (tb *lookupTable) exceptionalMethods() (methods []string, err error) {
	for _, row := range tb.rows {
		if _, err := config.ParseMethod(row.input); err != nil || !methodName.MatchString(row.input) {
			return nil, fmt.Errorf("lists %q, which is not a method", row.input)
		}
		if tb.isException(row) {
			methods = append(methods, strings.ToUpper(row.input))
		}
	}
	return methods, nil
}

func (tb *lookupTable) exceptionalNetworks() (networks []string, err error) {
	var exceptions, likeDefault []netip.Prefix
	for _, row := range tb.rows {
		network, ok := parseNetwork(row.input)
		rangeInMap := tb.name == "map" && strings.Contains(row.input, "/") // a map only compares text
		if !ok || rangeInMap {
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
