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

// A table is a geo or map block.
type table struct {
	*directive
	source    string // the variable that it looks up
	rows      []row
	byDefault string
}

type row struct{ from, to string }

func readTable(d *directive) (*table, error) {
	m := &table{directive: d, source: "$remote_addr"}
	if len(d.args) == 2 {
		m.source = d.arg(0)
	}
	seen := map[string]bool{}
	for _, entry := range d.body {
		switch folded := strings.ToLower(entry.name); {
		case entry.name == "volatile" && len(entry.args) == 0:
		case len(entry.args) != 1 || strings.HasPrefix(entry.name, "~") || seen[folded]:
			return nil, fmt.Errorf("has a pattern, an option or a repeated entry at %s", entry.place())
		case entry.name == "default":
			m.byDefault = entry.arg(0)
		default:
			seen[folded] = true
			m.rows = append(m.rows, row{strings.TrimPrefix(entry.name, `\`), entry.arg(0)})
		}
	}
	return m, nil
}

func (m *table) lookUp(value string) string {
	if i := slices.IndexFunc(m.rows, func(r row) bool { return strings.EqualFold(r.from, value) }); i >= 0 {
		return m.rows[i].to
	}
	return m.byDefault
}

// resolveTable narrows k to the requests for which a table gives a key, and
// returns that key's expression, or "" if k is complete.
func (t *translator) resolveTable(k *zoneKey, d *directive) (string, error) {
	m, err := readTable(d)
	if err != nil {
		return "", err
	}
	if geo := t.variables[variableName(m.source)]; geo != nil && geo.name == "geo" && d.name == "map" {
		values := m
		if m, err = readTable(geo); err != nil {
			return "", err
		}
		m.byDefault = values.lookUp(m.byDefault)
		for i := range m.rows {
			m.rows[i].to = values.lookUp(m.rows[i].to)
		}
	}
	source := variableName(m.source)
	if part := carriedPart(m.source); m.name == "map" && plainKeys[source] == "" && part != "" && !strings.HasPrefix(part, "cookie:") {
		return "", t.addClients(k, m)
	}

	var field string
	var unusual []string // the values that fare otherwise than the default
	switch {
	case source == "$remote_addr":
		field = "ip"
		unusual, err = m.unusualNetworks()
	case source == "$request_method" && m.name == "map":
		field = "method"
		unusual, err = m.unusualMethods()
	default:
		err = fmt.Errorf("looks up %s, and only addresses, methods and API keys are translated", m.source)
	}
	switch condition := field + ": " + list(unusual); {
	case err != nil:
		return "", err
	case len(unusual) == 0 && m.byDefault == "":
		return "", errors.New("is always empty")
	case len(unusual) == 0:
	case m.byDefault != "":
		k.except = append(k.except, condition)
	case slices.ContainsFunc(k.match, func(other string) bool { return strings.HasPrefix(other, field) }):
		return "", errors.New("narrows by " + field + " a second time")
	default:
		k.match = append(k.match, condition)
		if slices.Contains(unusual, "GET") && !slices.Contains(unusual, "HEAD") {
			k.except = append(k.except, "method: HEAD") // which GET would cover
		}
	}
	key, err := m.onlyKey()
	if d.name == "geo" {
		key = "" // its values are fixed text, even with a $
	}
	return key, err
}

func (m *table) onlyKey() (string, error) {
	key := m.byDefault
	for _, row := range m.rows {
		if key == "" {
			key = row.to
		} else if row.to != "" && row.to != key {
			return "", errors.New(`gives several keys, and only one key or "" is translated`)
		}
	}
	return key, nil
}

func (m *table) isUnusual(r row) bool { return (r.to == "") != (m.byDefault == "") }

var methodName = regexp.MustCompile(`^[A-Za-z]+$`)

func (m *table) unusualMethods() (methods []string, err error) {
	for _, row := range m.rows {
		if _, err := config.ParseMethod(row.from); err != nil || !methodName.MatchString(row.from) {
			return nil, fmt.Errorf("lists %q, which is not a method", row.from)
		}
		if m.isUnusual(row) {
			methods = append(methods, strings.ToUpper(row.from))
		}
	}
	return methods, nil
}

func (m *table) unusualNetworks() (texts []string, err error) {
	var unusual, usual []netip.Prefix
	for _, row := range m.rows {
		network, ok := parseNetwork(row.from)
		switch {
		case !ok || m.name == "map" && strings.Contains(row.from, "/"):
			return nil, fmt.Errorf("lists %q, which is not an address that it can match", row.from)
		case m.isUnusual(row):
			unusual = append(unusual, network)
		default:
			usual = append(usual, network)
		}
	}
	for _, network := range unusual {
		// The most specific entry wins, so only those inside this one cut into it.
		holes := slices.DeleteFunc(slices.Clone(usual), func(hole netip.Prefix) bool { return hole.Bits() < network.Bits() })
		for _, piece := range without(network, holes) {
			texts = append(texts, piece.String())
		}
	}
	return texts, nil
}

// without returns the ranges that cover a network except for its holes.
func without(network netip.Prefix, holes []netip.Prefix) []netip.Prefix {
	holes = slices.DeleteFunc(slices.Clone(holes), func(hole netip.Prefix) bool { return !hole.Overlaps(network) })
	if len(holes) == 0 {
		return []netip.Prefix{network}
	}
	bits := network.Bits()
	if slices.ContainsFunc(holes, func(hole netip.Prefix) bool { return hole.Bits() <= bits }) {
		return nil
	}
	octets := network.Addr().AsSlice()
	octets[bits/8] |= 0x80 >> (bits % 8)
	upper, _ := netip.AddrFromSlice(octets)
	return append(without(netip.PrefixFrom(network.Addr(), bits+1), holes), without(netip.PrefixFrom(upper, bits+1), holes)...)
}
