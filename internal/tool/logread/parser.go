package logread

import (
	"errors"
	"strings"
	"time"
)

var (
	errDirective = errors.New("a comment or a directive")
	errFormat    = errors.New("it is not in a known format; for a custom one, give --format")
	errCutShort  = errors.New("it is cut short")
)

// A parser reads the lines of one file, each in whatever format it is.
type parser struct {
	custom  *Format
	columns []string // from the #Fields directive of a W3C log

	// Neighbouring lines often have the same time, so the last one is cached.
	lastStamp string
	lastTime  time.Time
}

// parse fills e from a line that is not empty.
func (p *parser) parse(line string, e *Entry) error {
	switch {
	case p.custom != nil:
		return p.custom.parse(line, e)
	case line[0] == '{':
		return parseJSON(line, e)
	case line[0] == '#':
		if names, ok := strings.CutPrefix(strings.ToLower(line), "#fields:"); ok {
			p.columns = strings.Fields(names)
		}
		return errDirective
	case p.columns != nil:
		return p.parseW3C(line, e)
	default:
		return p.parseCombined(line, e)
	}
}

func (p *parser) parseW3C(line string, e *Entry) error {
	values := strings.Fields(line)
	if len(values) != len(p.columns) {
		return errors.New("it has not as many values as #Fields has names")
	}
	f := make(fields, len(values))
	for i, name := range p.columns {
		f[name] = values[i]
	}
	return e.fill(f)
}
