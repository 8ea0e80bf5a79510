package logread

import (
	"regexp"
	"strings"
)

// A template splits a line of text into values, as a format string describes it.
type template struct {
	opening   string // the text before the first variable
	variables []variable
	layout    *layout

	// For a built-in format: its name, and how many of its variables a line must have.
	// Such a line may also go on behind the last one.
	name                 string
	required             int
	mayEndInForwardedFor bool
}

// A variable's value reaches to the text that follows it in the format.
type variable struct {
	followedBy string
	isQuoted   bool
	ownSpaces  int // how many spaces the value itself has, if it is not quoted
}

var variablePattern = regexp.MustCompile(`\$(\w+)|\$\{(\w+)\}`)

// addressAndPortVariable replaces $remote_addr:$remote_port, since an IPv6 address has colons of its own.
const addressAndPortVariable = "remote_addr_and_port"

var joinedVariables = strings.NewReplacer(
	"$remote_addr:$remote_port", "$"+addressAndPortVariable,
	"$scheme://$host$request_uri", "$request_uri",
	"$scheme://$http_host$request_uri", "$request_uri",
	"$uri$is_args$args", "$uri",
)

var ownSpaces = map[string]int{"time_local": 1, "request": 2}

func newTemplate(format string) *template {
	format = joinedVariables.Replace(format)
	literals := variablePattern.Split(format, -1) // one before each variable, and one after the last
	t := &template{opening: literals[0]}
	var names []string
	for i, match := range variablePattern.FindAllStringSubmatch(format, -1) {
		name := strings.ToLower(match[1] + match[2]) // from either $name or ${name}
		names = append(names, name)
		v := variable{followedBy: literals[i+1]}
		v.isQuoted = strings.HasSuffix(literals[i], `"`) && strings.HasPrefix(v.followedBy, `"`)
		if !v.isQuoted && strings.HasPrefix(v.followedBy, " ") {
			v.ownSpaces = ownSpaces[name]
		}
		t.variables = append(t.variables, v)
	}
	t.layout = newLayout(names)
	return t
}

var builtInTemplates = func() (templates []*template) {
	for _, format := range textFormats {
		t := newTemplate(format.required + format.optional)
		t.name = format.name
		t.required = len(newTemplate(format.required).variables)
		t.mayEndInForwardedFor = format.mayEndInForwardedFor
		templates = append(templates, t)
	}
	return templates
}()

// splitWhole appends the values of a line that fits the template to its very end.
func (t *template) splitWhole(values []string, line string) (_ []string, fits bool) {
	last := len(t.variables) - 1
	line, opens := strings.CutPrefix(line, t.opening)
	line, closes := strings.CutSuffix(line, t.variables[last].followedBy)
	values, rest := appendValues(values, t.variables[:last], line)
	return append(values, rest), opens && closes && len(values) == last
}

// splitStart appends the values of a line that begins with at least the required ones.
func (t *template) splitStart(values []string, line string) (_ []string, rest string, fits bool) {
	line, opens := strings.CutPrefix(line, t.opening)
	if !opens {
		return values, "", false
	}
	values, rest = appendValues(values, t.variables[:len(t.variables)-1], line)

	// The next value is the line's last, or the template's, so no more of the template follows it.
	if !t.variables[len(values)].isQuoted {
		value, rest := cutWord(rest)
		values = append(values, value)
		return values, rest, value != "" && len(values) >= t.required
	}
	end := indexUnescaped(rest, `"`)
	if end < 0 {
		return values, "", false
	}
	values = append(values, rest[:end])
	return values, rest[end+1:], len(values) >= t.required
}

// appendValues stops at the first variable whose end it cannot find.
func appendValues(values []string, variables []variable, text string) (_ []string, rest string) {
	for i := range variables {
		end := variables[i].end(text)
		if end < 0 {
			break
		}
		values = append(values, text[:end])
		text = text[end+len(variables[i].followedBy):]
	}
	return values, text
}

// end returns the length of the value that opens text, or -1.
func (v *variable) end(text string) int {
	if v.isQuoted {
		end := indexUnescaped(text, `"`)
		if end >= 0 && strings.HasPrefix(text[end:], v.followedBy) {
			return end
		}
		return indexUnescaped(text, v.followedBy) // not every server escapes quotes
	}
	if v.followedBy == "" { // as in $host$uri
		return max(0, strings.IndexByte(text, '/'))
	}
	from := 0
	for range v.ownSpaces {
		from += strings.IndexByte(text[from:], ' ') + 1
	}
	for {
		offset := strings.Index(text[from:], v.followedBy)
		if offset < 0 {
			return -1
		}
		end := from + offset
		isWithinList := text[end] == ' ' && strings.HasSuffix(text[:end], ",")
		if !isWithinList {
			return end
		}
		from = end + 1
	}
}

// indexUnescaped is [strings.Index] for what no backslash escapes.
func indexUnescaped(text, wanted string) int {
	from := 0
	for {
		offset := strings.Index(text[from:], wanted)
		if offset < 0 {
			return -1
		}
		end := from + offset
		backslashes := end - len(strings.TrimRight(text[:end], `\`))
		if backslashes%2 == 0 {
			return end
		}
		from = end + 1
	}
}
