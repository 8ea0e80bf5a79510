package apim

import (
	"regexp"
	"strings"
)

// limitLikeName matches the names of policies that probably limit something.
var limitLikeName = regexp.MustCompile(`(?i)limit|quota|throttl`)

// walk translates the limits below parent. enclosing is the name of the outermost
// element that keeps them from running for every incoming request, or "" if none does.
func (t *translator) walk(parent *element, enclosing string) {
	for _, e := range parent.children {
		kind, isLimit := policyKinds[e.name]
		if isLimit && enclosing == "" {
			t.translatePolicy(e, kind)
			continue
		}
		if isLimit {
			t.addGap(e.line, "<%s> is left out: inside <%s> it does not run for every incoming request; write its limit with a match", e.name, enclosing)
		} else {
			t.inspectOtherPolicy(e, enclosing)
		}
		t.walkInto(e, enclosing)
	}
}

// inspectOtherPolicy looks at an element that cannot be translated. It reports one
// that may limit requests, and remembers one that changes what a key would read.
func (t *translator) inspectOtherPolicy(e *element, enclosing string) {
	switch {
	case limitLikeName.MatchString(e.name):
		t.addGap(e.line, "<%s> is left out: it is not one of the four policies that can be imported%s", e.name, adviceFor(e.name))
	case e.name == "include-fragment":
		t.addGap(e.line, "the fragment %q may hold limits; put its text in place of <include-fragment>", excerpt(e.value("fragment-id")))
	case e.name == "set-header" && !runsAfterInbound(enclosing):
		t.overwrittenParts["header:"+strings.ToLower(e.value("name"))] = true
	case e.name == "set-query-parameter":
		t.overwrittenParts["query:"+strings.ToLower(e.value("name"))] = true
	}
}

// walkInto walks the children of e, which may itself become the enclosing element.
func (t *translator) walkInto(e *element, enclosing string) {
	switch {
	case enclosing != "":
		t.walk(e, enclosing)
	case e.name == "policies" || e.name == "inbound" || e.name == "fragment":
		t.walk(e, "")
	case runsAfterInbound(e.name):
		for _, policy := range e.children {
			t.noteIgnored(policy)
		}
		t.walk(e, e.name)
	default:
		t.noteIgnored(e)
		t.walk(e, e.name)
	}
}

// runsAfterInbound reports whether section names one of a document's later sections.
func runsAfterInbound(section string) bool {
	return section == "backend" || section == "outbound" || section == "on-error"
}

// noteIgnored lists a policy in the config's opening comment, unless it does nothing
// by itself or is reported as a gap.
func (t *translator) noteIgnored(e *element) {
	isGap := e.name == "include-fragment" || limitLikeName.MatchString(e.name)
	if e.name != "base" && !isGap {
		t.ignoredPolicies = append(t.ignoredPolicies, e.name)
	}
}

// adviceFor returns the end of the message for a policy that has a counterpart in
// noren, but not an exact one.
func adviceFor(policy string) string {
	switch policy {
	case "llm-token-limit", "azure-openai-token-limit":
		return "; write a limit with cost: {json: usage.total_tokens}"
	case "limit-concurrency":
		return "; write a limit with concurrency"
	default:
		return ""
	}
}
