package apim

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

// A policyKind tells apart the policies that can be imported.
type policyKind struct {
	keyAttribute string // empty if the policy counts by subscription
	readLimits   func(*policyReader) []limit
}

var policyKinds = map[string]policyKind{
	"rate-limit":               {readLimits: (*policyReader).readRate},
	"rate-limit-by-key":        {readLimits: (*policyReader).readRate, keyAttribute: "counter-key"},
	"quota":                    {readLimits: (*policyReader).readQuota},
	"quota-by-key":             {readLimits: (*policyReader).readQuota, keyAttribute: "counter-key"},
	"llm-token-limit":          {readLimits: (*policyReader).readTokens, keyAttribute: "counter-key"},
	"azure-openai-token-limit": {readLimits: (*policyReader).readTokens, keyAttribute: "counter-key"},
	concurrencyPolicy:          {readLimits: (*policyReader).readConcurrency, keyAttribute: "key"},
}

const concurrencyPolicy = "limit-concurrency"

// A policyReader translates one element: a policy, or an <api> or <operation> in one.
type policyReader struct {
	*translator
	policyKind
	scope           scope
	element         *element
	path            string   // of an <api> or <operation>
	period          string   // the element's, or else that of the one around it
	knownAttributes []string // any other is reported
	limit           limit    // what has been read so far, without the amount

	leftOut bool            // the element cannot be translated
	pending []importer.Note // these hold only if it is translated
}

func (t *translator) translatePolicy(e *element, kind policyKind, s scope) {
	p := &policyReader{translator: t, policyKind: kind, scope: s, element: e, limit: limit{name: e.name}}
	p.translateElement()
	if e.name == concurrencyPolicy {
		t.walk(e, s)
	} else {
		p.translateChildren()
	}
}

func (p *policyReader) translateElement() {
	p.result.Found++
	p.limit.origin = fmt.Sprintf("%s:%d", p.file, p.element.line)
	p.limit.byKey = p.keyAttribute != ""
	p.allow("id") // it only labels a policy in traces, or an API or operation
	p.readScope()
	p.readKey()
	limits := p.readLimits(p)
	p.checkAttributes()
	for _, l := range limits {
		if !p.leftOut {
			p.checkLimit(l, len(limits))
		}
	}
	if p.leftOut {
		return
	}

	p.result.Translated++
	for _, l := range limits {
		p.addLimit(l)
	}
	for _, n := range p.pending {
		p.note(n.Kind, p.element, n.Cause)
	}
}

// readScope keeps the limit to the requests for which its policy runs.
func (p *policyReader) readScope() {
	s := p.scope
	mayRunHere := s.section == "" || (s.section == "backend" && p.element.name == concurrencyPolicy)
	ok := true
	p.limit.selection = s.selection
	if p.path != "" {
		p.limit.selection, ok = s.selection.And(where("path", p.path))
	}
	switch {
	case !mayRunHere:
		p.leaveOut("inside <" + s.section + "> it does not run for every incoming request")
	case s.problem != "":
		p.leaveOut(s.problem)
	case !ok:
		p.leaveOut("a condition around it names an API too")
	case valuesOf(p.limit.selection, "path") != nil:
		p.differs(importer.Changed, "the policy does not say which requests belong to an API or operation; put their path in place of "+placeholderPath+"NAME/")
	}
}

// differs reports a difference, unless the element is left out in the end.
func (p *policyReader) differs(kind importer.Kind, cause string) {
	p.pending = append(p.pending, importer.Note{Kind: kind, Cause: cause})
}

func (p *policyReader) translateChildren() {
	parent := p.element
	for _, child := range parent.children {
		if child.name == allowedChild(parent.name) {
			p.translateNested(child)
		} else {
			p.result.Found++
			p.note(importer.Lost, child, "it has no meaning inside <"+parent.name+">")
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
	nested := &policyReader{
		translator: p.translator,
		policyKind: p.policyKind,
		scope:      p.scope,
		element:    e,
		path:       cmp.Or(p.path, placeholderPath) + slug + "/",
		period:     p.period,
		limit:      limit{name: p.limit.name + "-" + slug},
	}
	nested.allow("name")
	if label == "" {
		nested.leaveOut("it has no name or id")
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
		p.leaveOut("it has no " + name)
	}
	return a, given
}

// leaveOut reports why the element cannot be translated. Reading goes on, so that the
// user learns of every cause at once.
func (p *policyReader) leaveOut(cause string) {
	p.leftOut = true
	p.note(importer.Lost, p.element, cause)
}

// rejectValue leaves the element out because a's value is not what expected describes.
func (p *policyReader) rejectValue(a attribute, expected string) {
	if hasNamedValue(a.value) {
		expected = "known here; put the named value's text in its place"
	}
	p.leaveOut(fmt.Sprintf(`%s="%s" is not %s`, a.name, importer.Excerpt(a.value), expected))
}

// checkAttributes reports the attributes that are repeated or unknown.
func (p *policyReader) checkAttributes() {
	seen := map[string]bool{}
	for _, a := range p.element.attributes {
		if seen[a.name] {
			p.leaveOut("it has " + a.name + " twice")
		} else if !slices.Contains(p.knownAttributes, a.name) {
			p.differs(importer.Changed, "the attribute "+a.name+" is unknown, and is not applied")
		}
		seen[a.name] = true
	}
}
