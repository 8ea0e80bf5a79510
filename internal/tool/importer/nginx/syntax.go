package nginx

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// maxNesting bounds the depth of blocks, of includes, and of variables that refer to others.
const maxNesting = 32

// whitespace has the no-break space too, which comes with text from a web page.
const whitespace = " \t\r\n\u00a0"

// A parser reads one file, splitting words where nginx does.
type parser struct {
	file    string
	rest    string // the text that has not been read yet
	line    int
	problem string // why the parser stopped early at line, if it did
}

// advance consumes the next n bytes.
func (p *parser) advance(n int) {
	p.line += strings.Count(p.rest[:n], "\n")
	p.rest = p.rest[n:]
}

func (p *parser) skipSpaceAndComments() {
	for {
		trimmed := strings.TrimLeft(p.rest, whitespace)
		p.advance(len(p.rest) - len(trimmed))
		if !strings.HasPrefix(p.rest, "#") {
			return
		}
		comment, _, _ := strings.Cut(p.rest, "\n")
		p.advance(len(comment))
	}
}

const unexpectedEnd = "the file ends where a ; or } is missing"

// parseBlock reads directives up to the } that closes a block, or at depth 0 up to the
// end of the file. After a problem, it returns those that it could read.
func (p *parser) parseBlock(depth int) (body []*directive) {
	nested := depth > 0
	for p.problem == "" {
		p.skipSpaceAndComments()
		if p.rest == "" {
			if nested {
				p.problem = unexpectedEnd
			}
			break
		}
		if nested && p.rest[0] == '}' {
			p.advance(1)
			break
		}
		if d := p.parseDirective(depth); d != nil {
			body = append(body, d)
		}
	}
	return body
}

// parseDirective reads one directive with its block. It returns nil if there is a
// problem before the block begins.
func (p *parser) parseDirective(depth int) *directive {
	if next := p.rest[0]; next == ';' || next == '{' || next == '}' {
		p.problem = outOfPlace(next)
		return nil
	}
	d := &directive{file: p.file, line: p.line}
	d.name = p.parseWord()
	for p.problem == "" {
		previousLine := p.line
		p.skipSpaceAndComments()
		if p.line > previousLine && p.startsDirective() {
			p.problem = "a ; is missing before this line"
			return nil
		}
		if p.rest == "" {
			p.problem = unexpectedEnd
			return nil
		}
		switch p.rest[0] {
		case ';':
			p.advance(1)
			return d
		case '{':
			if depth >= maxNesting {
				p.problem = "the blocks are nested too deeply"
				return nil
			}
			p.parseBody(d, depth+1)
			return d
		case '}':
			p.problem = outOfPlace('}')
		default:
			d.args = append(d.args, p.parseWord())
		}
	}
	return nil
}

// startsDirective reports whether the next word names a directive that the translation depends on.
func (p *parser) startsDirective() bool {
	end := strings.IndexAny(p.rest, whitespace+";{")
	word := p.rest[:max(0, end)]
	if word == "ssl" {
		return false // it is an argument of listen too
	}
	return word == "include" || word == "deny" || handledElsewhere.MatchString(word)
}

func outOfPlace(character byte) string { return fmt.Sprintf("a %c is out of place", character) }

// parseBody reads the block of d, from its { to its }.
func (p *parser) parseBody(d *directive, depth int) {
	if strings.HasSuffix(d.name, "_by_lua_block") {
		p.skipScript()
		return
	}
	p.advance(1)
	d.body = p.parseBlock(depth)
}

// skipScript skips a block that is not in nginx's syntax.
func (p *parser) skipScript() {
	depth := 0
	for i, r := range p.rest {
		switch r {
		case '{':
			depth++
		case '}':
			depth--
			if depth == 0 {
				p.advance(i + 1)
				return
			}
		}
	}
	p.problem = "a script's block is never closed"
}

var unescaper = strings.NewReplacer(
	`\"`, `"`,
	`\'`, `'`,
	`\\`, `\`,
	`\t`, "\t",
	`\r`, "\r",
	`\n`, "\n",
)

// parseWord reads a name or an argument, which may be quoted.
func (p *parser) parseWord() string {
	terminators := whitespace + ";{"
	quoteWidth := 0
	if p.rest[0] == '"' || p.rest[0] == '\'' {
		terminators = p.rest[:1]
		quoteWidth = 1
	}
	for i := quoteWidth; i < len(p.rest); {
		r, width := utf8.DecodeRuneInString(p.rest[i:])
		switch {
		case r == '\\' || strings.HasPrefix(p.rest[i:], "${"):
			width++ // the next byte does not end the word
		case strings.ContainsRune(terminators, r):
			word := p.rest[quoteWidth:i]
			p.advance(i + quoteWidth)
			return unescaper.Replace(word)
		}
		i += width
	}
	p.problem = "the file ends where a quote or ; is missing"
	return ""
}
