package apim

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

// placeholderPath starts a path that only Azure's definition of the API knows.
const placeholderPath = "/REPLACE-ME/"

// parseCondition returns the requests for which a <when> holds, if a config can say that.
func (t *translator) parseCondition(value string) (s importer.Selection, ok bool) {
	return t.parseTest(t.variables.parse(value))
}

// parseTest tries the operators that bind most loosely first.
func (t *translator) parseTest(e expression) (s importer.Selection, ok bool) {
	if operands := e.split("||"); len(operands) > 1 {
		for _, operand := range operands {
			one, ok := t.parseTest(operand)
			if !ok || one.Except != nil {
				return s, false
			}
			s.Match = append(s.Match, one.Match...)
		}
		return s, true
	}
	if operands := e.split("&&"); len(operands) > 1 {
		for _, operand := range operands {
			one, ok := t.parseTest(operand)
			if ok {
				s, ok = s.And(one)
			}
			if !ok {
				return s, false
			}
		}
		return s, true
	}
	if sides := e.split("=="); len(sides) == 2 {
		return t.parseEquality(sides[0].String(), sides[1].String())
	}
	if sides := e.split("!="); len(sides) == 2 {
		return negate(t.parseEquality(sides[0].String(), sides[1].String()))
	}
	if len(e) > 1 && e[0] == "!" {
		return negate(t.parseTest(e[1:].withoutParentheses()))
	}
	return t.parseCall(e.String())
}

// negate returns the requests that are not in s. It fails if s was not understood, as ok tells.
func negate(s importer.Selection, ok bool) (others importer.Selection, hasOthers bool) {
	others, hasOthers = s.Not()
	return others, ok && hasOthers
}

func where(field, value string) importer.Selection {
	return importer.Selection{Match: []importer.Condition{{field: {value}}}}
}

var (
	productSource      = anchored(`context\.Product\.(?:Id|Name)`)
	operationSource    = anchored(`context\.(?:Api|Operation)\.(?:Id|Name)`)
	subscriptionObject = anchored(`context\.(?:Subscription|Product)`)
)

// parseEquality reads a comparison with a string or null, in either order.
func (t *translator) parseEquality(source, literal string) (s importer.Selection, ok bool) {
	if stringLiteral.MatchString(source) || source == "null" {
		source, literal = literal, source
	}
	if literal == "null" {
		return where("plan", "anonymous"), subscriptionObject.MatchString(source)
	}
	text, err := strconv.Unquote(literal)
	if err != nil || hasNamedValue(text) {
		return s, false
	}
	part, _ := keyPartFor(source)
	switch {
	case productSource.MatchString(source):
		return where("plan", text), true
	case operationSource.MatchString(source):
		return where("path", placeholderPath+slugOf(text)+"/"), true
	case part == "ip" || part == "method" || part == "host":
		return where(part, text), true
	case part == "path":
		return where("path_regex", "^"+regexp.QuoteMeta(text)+"$"), true
	case !strings.HasPrefix(part, importer.HeaderField) || t.overwrittenParts[strings.ToLower(part)] || text == "*":
		return s, false
	case text == "":
		return negate(where(part, "*"), strings.HasSuffix(source, `,"")`))
	default:
		isDefault := strings.HasSuffix(source, ","+literal+")") // it also holds without the header
		return where(part, text), !isDefault
	}
}

// callPattern captures the parts of OBJECT.METHOD("TEXT").
var callPattern = anchored(`(.+)\.(\w+)\(("[^"\\]*")(,StringComparison\.\w+)?\)`)

// pathTests are the regular expressions for the methods that test a path, around its TEXT.
var pathTests = map[string]string{"StartsWith": "^TEXT", "EndsWith": "TEXT$", "Contains": "TEXT", "Equals": "^TEXT$"}

func (t *translator) parseCall(code string) (s importer.Selection, ok bool) {
	match := callPattern.FindStringSubmatch(code)
	if match == nil || hasNamedValue(code) {
		return s, false
	}
	object := match[1]
	method := match[2]
	literal := match[3]
	text := strings.Trim(literal, `"`)
	part, _ := keyPartFor(object)
	switch {
	case part == "path" && pathTests[method] != "":
		expression := strings.Replace(pathTests[method], "TEXT", regexp.QuoteMeta(text), 1)
		if strings.HasSuffix(match[4], "IgnoreCase") {
			expression = "(?i)" + expression
		}
		return where("path_regex", expression), true
	case method == "Equals":
		return t.parseEquality(object, literal)
	case method == "ContainsKey" && object == "context.Request.Headers":
		part = headerKeyPart(text)
		return where(part, "*"), !t.overwrittenParts[strings.ToLower(part)]
	default:
		return s, false
	}
}

// valuesOf returns what the selection's conditions compare a field with.
func valuesOf(s importer.Selection, field string) (values []string) {
	for _, condition := range slices.Concat(s.Match, s.Except) {
		values = append(values, condition[field]...)
	}
	return values
}
