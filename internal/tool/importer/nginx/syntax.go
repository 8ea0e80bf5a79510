package nginx

import (
	"fmt"
	"strings"
)

const maxNesting = 32

// A directive is one statement, with the statements of its block if it has one.
type directive struct {
	file    string
	line    int
	name    string
	args    []string
	isBlock bool
	body    []*directive
}

// arg returns "" for an argument that is missing.
func (d *directive) arg(i int) string {
	if d == nil || i >= len(d.args) {
		return ""
	}
	return d.args[i]
}

func (d *directive) String() string { return strings.Join(append([]string{d.name}, d.args...), " ") }

func (d *directive) place() string { return fmt.Sprintf("%s:%d", d.file, d.line) }

// A parser reads one file, splitting words where nginx does.
type parser struct {
	file  string
	rest  string
	line  int
	fault string // why it stopped early, at line
}

func newParser(file, text string) *parser {
	return &parser{file: file, line: 1, rest: strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")}
}

func (p *parser) take(n int) string {
	taken := p.rest[:n]
	p.rest, p.line = p.rest[n:], p.line+strings.Count(taken, "\n")
	return taken
}

func (p *parser) block(depth int) (body []*directive) {
	var open *directive
	for p.fault == "" {
		p.take(len(p.rest) - len(strings.TrimLeft(p.rest, " \t\r\n")))
		if p.rest == "" {
			if open != nil || depth > 0 {
				p.fault = "the file ends where a ; or } is missing"
			}
			break
		}
		switch sign := p.rest[0]; {
		case sign == '#':
			comment, _, _ := strings.Cut(p.rest, "\n")
			p.take(len(comment))
		case sign == '}' && open == nil && depth > 0:
			p.take(1)
			return body
		case sign == '}', open == nil && (sign == ';' || sign == '{'):
			p.fault = fmt.Sprintf("a %c is out of place", sign)
		case sign == '{' && depth >= maxNesting:
			p.fault = "the blocks are nested too deeply"
		case sign == '{' && strings.HasSuffix(open.name, "_by_lua_block"):
			p.skipScript()
			body, open = append(body, open), nil
		case sign == ';', sign == '{':
			p.take(1)
			if open.isBlock = sign == '{'; open.isBlock {
				open.body = p.block(depth + 1)
			}
			body, open = append(body, open), nil
		case open == nil:
			open = &directive{file: p.file, line: p.line}
			open.name = p.word()
		default:
			open.args = append(open.args, p.word())
		}
	}
	return body
}

// skipScript passes a block that is not in nginx's syntax.
func (p *parser) skipScript() {
	depth := 0
	for i, r := range p.rest {
		switch r {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				p.take(i + 1)
				return
			}
		}
	}
	p.fault = "a script's block is never closed"
}

var unescape = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\r`, "\r", `\n`, "\n")

func (p *parser) word() string {
	ends, quoteWidth := " \t\r\n;{", 0
	if p.rest[0] == '"' || p.rest[0] == '\'' {
		ends, quoteWidth = p.rest[:1], 1
	}
	for i := quoteWidth; i < len(p.rest); i++ {
		if p.rest[i] == '\\' || strings.HasPrefix(p.rest[i:], "${") {
			i++
		} else if strings.IndexByte(ends, p.rest[i]) >= 0 {
			return unescape.Replace(p.take(i + quoteWidth)[quoteWidth:i])
		}
	}
	p.fault = "the file ends where a quote or ; is missing"
	return ""
}
