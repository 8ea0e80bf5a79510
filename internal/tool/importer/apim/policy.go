package apim

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A policyKind tells apart the four policies that can be imported.
type policyKind struct {
	isQuota bool
	byKey   bool // it counts by a counter-key, and not by subscription
}

var policyKinds = map[string]policyKind{
	"rate-limit":        {},
	"rate-limit-by-key": {byKey: true},
	"quota":             {isQuota: true},
	"quota-by-key":      {isQuota: true, byKey: true},
}

// A policyReader translates one element: a policy, or an <api> or <operation> in one.
type policyReader struct {
	*translator
	policyKind
	element         *element
	knownAttributes []string // any other is reported as a gap
	leftOut         bool     // the element cannot be translated
	limit           limit    // what has been read so far, without the amount
}

func (t *translator) translatePolicy(e *element, kind policyKind) {
	p := &policyReader{translator: t, policyKind: kind, element: e, limit: limit{name: e.name}}
	p.translateElement()
	p.translateChildren()
}

func (p *policyReader) translateElement() {
	p.limit.origin = fmt.Sprintf("%s:%d", p.file, p.element.line)
	p.limit.policyKind = p.policyKind
	p.allow("id") // it only labels a policy in traces, or an API or operation
	if p.byKey {
		p.readKey()
		p.readIncrementCount()
		p.readIncrementCondition()
	} else {
		p.limit.key = counterKey{parts: []string{"client"}}
	}

	var limits []limit
	if p.isQuota {
		limits = p.readQuota()
	} else {
		p.readHeaderNames()
		p.readVariableNames()
		limits = p.readRate()
	}

	p.checkAttributes()
	if p.leftOut {
		return
	}
	for _, l := range limits {
		p.addLimit(l, p.element)
	}
}

func (p *policyReader) translateChildren() {
	parent := p.element
	for _, child := range parent.children {
		if child.name == allowedChild(parent.name) {
			p.translateNested(child)
		} else {
			p.addGap(child.line, "<%s> is left out with all that it holds: it has no meaning inside <%s>", child.name, parent.name)
		}
	}
}

// allowedChild returns the name of the element that may be nested in parent, or "".
func allowedChild(parent string) string {
	switch parent {
	case "rate-limit", "quota":
		return "api"
	case "api":
		return "operation"
	default:
		return ""
	}
}

// translateNested handles an <api> or an <operation>. Its path is in Azure's definition
// of the API and not in the policy, so its limit gets a placeholder.
func (p *policyReader) translateNested(e *element) {
	label := cmp.Or(e.value("id"), e.value("name"))
	slug := cmp.Or(slugOf(label), e.name)
	parentPath := cmp.Or(p.limit.path, "/REPLACE-ME/")
	nested := &policyReader{
		translator: p.translator,
		policyKind: p.policyKind,
		element:    e,
		limit:      limit{name: p.limit.name + "-" + slug, path: parentPath + slug + "/"},
	}
	nested.allow("name")
	if label == "" {
		nested.leaveOut(e.line, "it has no name or id")
	} else {
		p.addGap(e.line, "the policy does not say which requests belong to the %s %q; put their path in place of %s",
			e.name, excerpt(label), nested.limit.path)
	}
	nested.translateElement()
	nested.translateChildren()
}

var notAllowedInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// slugOf turns a label into a part of a limit's name.
func slugOf(label string) string {
	const maxLength = 20 // so that two fit in a name
	slug := notAllowedInName.ReplaceAllString(label, "-")
	slug = strings.Trim(slug, "-")
	slug = slug[:min(len(slug), maxLength)]
	return strings.ToLower(slug)
}

// allow keeps an attribute from being reported as unknown.
func (p *policyReader) allow(name string) { p.knownAttributes = append(p.knownAttributes, name) }

// optional returns an attribute that the element may lack.
func (p *policyReader) optional(name string) (a attribute, given bool) {
	p.allow(name)
	return p.element.attribute(name)
}

// required returns an attribute, and leaves the element out if it lacks that.
func (p *policyReader) required(name string) (a attribute, given bool) {
	a, given = p.optional(name)
	if !given {
		p.leaveOut(p.element.line, "it has no "+name)
	}
	return a, given
}

// leaveOut reports why the element cannot be translated. Reading goes on, so that the
// user learns of every cause at once.
func (p *policyReader) leaveOut(line int, cause string) {
	p.leftOut = true
	p.addGap(line, "<%s> is left out: %s", p.element.name, cause)
}

// rejectValue leaves the element out because a's value is not what expected describes.
func (p *policyReader) rejectValue(a attribute, expected string) {
	if hasNamedValue(a.value) {
		expected = "known here; put the named value's text in its place"
	}
	p.leaveOut(a.line, fmt.Sprintf(`%s="%s" is not %s`, a.name, excerpt(a.value), expected))
}

// checkAttributes reports the attributes that are repeated or unknown.
func (p *policyReader) checkAttributes() {
	seen := map[string]bool{}
	for _, a := range p.element.attributes {
		if seen[a.name] {
			p.leaveOut(a.line, "it has "+a.name+" twice")
		} else if !slices.Contains(p.knownAttributes, a.name) {
			p.addGap(a.line, "the attribute %s of <%s> is unknown, and is not applied", a.name, p.element.name)
		}
		seen[a.name] = true
	}
}
