package logread

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	errDirective = errors.New("a comment, a directive or an empty line")
	errFormat    = errors.New("it is not in a known format; for a custom one, give --format")
	errNoFit     = errors.New("it does not fit --format")
	errCutShort  = errors.New("it is cut short")
	errColumns   = errors.New("it has not as many values as #Fields has names")
	errJSONPart  = errors.New("it is a part of a JSON document; write one object on each line, as jq -c '.[]' does")
)

// A parser reads the lines of one file, each in whatever format it is.
type parser struct {
	custom    Format      // may be empty
	templates []*template // the built-in ones; the one that last fitted is first
	format    string      // the name of the last line's format

	// From the #Fields directive of a W3C log.
	columns     *layout
	columnCount int

	layouts         map[string]*layout // of JSON, by the names of the members
	rememberedBytes int

	// Neighbouring lines are much alike, so these are remembered from the last line.
	wasBare   bool // it had no wrapper
	lastStamp string
	lastTime  time.Time

	values []string // scratch space
}

func newParser(custom *Format) parser {
	return parser{custom: *cmp.Or(custom, &Format{}), templates: slices.Clone(builtInTemplates)}
}

// parse fills e from a line that may have wrappers.
func (p *parser) parse(line string, e *Entry) error {
	if p.wasBare && p.parseBare(line, e) == nil {
		return nil
	}
	const maxWrappers = 4
	return p.parseWrapped(line, e, maxWrappers)
}

// parseWrapped tries what is inside a wrapper first. But what looks like one may belong to
// the format, as the time that opens a line of AWS ELB does.
func (p *parser) parseWrapped(line string, e *Entry, wrappers int) error {
	inner, isWrapped := peel(line)
	if !isWrapped || wrappers == 0 {
		err := p.parseBare(line, e)
		p.wasBare = err == nil
		return err
	}
	innerErr := p.parseWrapped(inner, e, wrappers-1)
	p.wasBare = false
	if innerErr == nil {
		return nil
	}
	if p.parseBare(line, e) != nil {
		return innerErr
	}
	p.wasBare = true
	return nil
}

var jsonFragment = regexp.MustCompile(`^([\[\]{}],?$|\[\s*\{|"[^"]*"\s*:\s)`)

func (p *parser) parseBare(line string, e *Entry) error {
	switch {
	case line == "":
		return errDirective
	case p.custom.template != nil:
		return p.parseCustom(line, e)
	case line[0] == '{' && len(line) > 1:
		return p.parseJSON(line, e)
	case line[0] == '#':
		p.readDirective(line)
		return errDirective
	case p.columns != nil:
		return p.parseW3C(line, e)
	}
	err := p.parseText(line, e)
	if err != nil && jsonFragment.MatchString(line) {
		return errJSONPart
	}
	return err
}

func (p *parser) parseCustom(line string, e *Entry) error {
	var fits bool
	p.values, fits = p.custom.template.splitWhole(p.values[:0], line)
	if !fits {
		return errNoFit
	}
	p.format = "--format"
	return p.fill(e, row{layout: p.custom.template.layout, values: p.values})
}

// parseText tries each built-in format. Its error is that of the first that fits in shape.
func (p *parser) parseText(line string, e *Entry) error {
	if strings.Contains(line, "  ") || strings.Contains(line, "\t") {
		line = strings.Join(strings.Fields(line), " ")
	}
	reason := errFormat
	for i, t := range p.templates {
		err := p.parseAs(t, line, e)
		if err == nil {
			p.templates[0], p.templates[i] = t, p.templates[0]
			p.format = t.name
			return nil
		}
		if errors.Is(reason, errFormat) {
			reason = err
		}
	}
	return reason
}

func (p *parser) parseAs(t *template, line string, e *Entry) error {
	values, rest, fits := t.splitStart(p.values[:0], line)
	p.values = values
	r := row{layout: t.layout, values: values}
	switch {
	case r.hasTextForNumber():
		return errFormat
	case !fits && strings.Count(line, `"`)%2 == 1 && p.fillTime(e, r) == nil:
		return errCutShort
	case !fits:
		return errFormat
	}
	err := p.fill(e, r)
	if err == nil && t.mayEndInForwardedFor {
		e.addTrailingForwardedFor(rest)
	}
	return err
}

func (p *parser) readDirective(line string) {
	name, rest, _ := strings.Cut(line[1:], ":")
	if strings.EqualFold(strings.TrimSpace(name), "fields") {
		names := strings.Fields(rest)
		p.columns = newLayout(names)
		p.columnCount = len(names)
	}
}

// In a quoted value, a quote is doubled or has a backslash.
var w3cValue = regexp.MustCompile(`"(?:[^"\\]|\\.|"")*"|\S+`)

// w3cListSpaces restores the spaces in a list of addresses, which IIS and CloudFront escape.
var w3cListSpaces = strings.NewReplacer(",+", ", ", ",%20", ", ")

func (p *parser) parseW3C(line string, e *Entry) error {
	values := strings.Fields(line)
	if strings.Contains(line, `"`) {
		values = w3cValue.FindAllString(line, -1)
	}
	if len(values) != p.columnCount {
		values = strings.Split(line, "\t") // values between tabs may be empty, or have spaces
	}
	if len(values) != p.columnCount {
		return errColumns
	}
	for i, value := range values {
		values[i] = strings.Trim(value, `"`)
	}
	for _, header := range p.columns.requestHeaders {
		values[header.column] = w3cListSpaces.Replace(values[header.column])
	}
	p.format = cmp.Or(p.columns.dialect, "W3C")
	return p.fill(e, row{layout: p.columns, values: values})
}
