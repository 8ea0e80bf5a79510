package logread

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/noren/noren/internal/jsonscan"
)

var (
	errNotObject = errors.New("it is not one whole JSON object")

	errNoTimeField = errors.New(`it has no field for the time, such as time, timestamp or start_time; ` +
		`name yours, as in --format '{"when":"$time_iso8601"}'`)
	errNoAddressField = errors.New(`it has no field for the caller's address, such as ip, client_ip or remote_addr; ` +
		`name yours, as in --format '{"who":"$remote_addr"}'`)
	errNoRequestField = errors.New(`it has no field for the request, such as path, uri, url or request; ` +
		`name yours, as in --format '{"what":"$request_uri"}'`)
)

// A member is a value in a JSON object. The name of a nested one is its path, joined by dots.
type member struct{ name, value string }

// flatten returns the members of an object, sorted by name.
func flatten(object string) ([]member, error) {
	data := []byte(object)
	if !json.Valid(data) {
		// nginx writes \xE5 unless it is told escape=json. That is kept as text.
		object = strings.ReplaceAll(object, `\x`, `\\x`)
		data = []byte(object)
		if !json.Valid(data) {
			return nil, errNotObject
		}
	}
	f := flattener{object: object}
	_, _ = jsonscan.NewScanner(&f).Write(data)
	slices.SortStableFunc(f.members, func(a, b member) int { return cmp.Compare(a.name, b.name) })
	return f.members, nil
}

type flattener struct {
	object  string
	members []member
}

// Visit implements [jsonscan.Visitor].
func (f *flattener) Visit(path []jsonscan.Step, value *jsonscan.Value) {
	const maxDepth = 5
	if len(path) == 0 || len(path) > maxDepth || value.Kind == jsonscan.Object || value.IsNull() {
		return
	}
	var name []byte
	for _, step := range path {
		if step.InArray {
			return
		}
		name = append(name, '.')
		name = append(name, step.Name...)
	}
	f.members = append(f.members, member{name: string(name[1:]), value: textOf(f.object[value.Start:value.End])})
}

// textOf returns a string without its quotes, and a list of strings as one line of a header.
func textOf(raw string) (text string) {
	switch {
	case raw[0] == '[':
		var lines []string
		if json.Unmarshal([]byte(raw), &lines) != nil || slices.Contains(lines, "REDACTED") { // by Caddy
			return ""
		}
		return strings.Join(lines, ", ")
	case raw[0] != '"':
		return raw
	case !strings.Contains(raw, `\`):
		return raw[1 : len(raw)-1]
	default:
		_ = json.Unmarshal([]byte(raw), &text) // it has been found valid
		return text
	}
}

func (p *parser) parseJSON(line string, e *Entry) error {
	members, err := flatten(line)
	if err != nil {
		return err
	}
	if isOwn(members) {
		p.format = "noren"
		return parseOwn(line, e)
	}

	names := make([]string, len(members))
	values := make([]string, len(members))
	for i, m := range members {
		names[i] = m.name
		values[i] = m.value
	}
	l := p.layoutOf(names)
	switch {
	case !l.hasTime():
		return errNoTimeField
	case !l.hasAddress():
		return errNoAddressField
	case !l.hasRequest():
		return errNoRequestField
	}
	p.format = cmp.Or(l.dialect, "JSON")
	return p.fill(e, row{layout: l, values: values})
}

// layoutOf remembers layouts, since most lines of a log have the same members.
func (p *parser) layoutOf(names []string) *layout {
	const maxRememberedBytes = 1 << 20
	joined := strings.Join(names, "\n")
	if l := p.layouts[joined]; l != nil {
		return l
	}
	if p.layouts == nil || p.rememberedBytes > maxRememberedBytes {
		p.layouts = map[string]*layout{}
		p.rememberedBytes = 0
	}
	l := newLayout(p.custom.rename(names))
	p.layouts[joined] = l
	p.rememberedBytes += len(joined)
	return l
}
