package apim

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

// A scope says when the policies at some place in a document run.
type scope struct {
	section   string // "" for inbound, or backend, outbound or on-error
	selection importer.Selection
	inPolicy  bool   // inside one that is not translated, where most elements are its settings
	problem   string // why a limit cannot be translated here, if it cannot
}

var (
	// limitLikeName matches the names of policies that probably limit something.
	limitLikeName = regexp.MustCompile(`(?i)limit|quota|throttl`)

	// harmlessName matches the policies that no caller or API depends on.
	harmlessName = regexp.MustCompile(`^(base|trace|log-to-eventhub|.*emit-.*metric|.*cache-.*)$`)
)

// walk translates the policies in parent.
func (t *translator) walk(parent *element, s scope) {
	for _, e := range parent.children {
		if kind, isLimit := policyKinds[e.name]; isLimit {
			t.translatePolicy(e, kind, s)
		} else {
			t.visit(e, s)
		}
	}
}

// visit handles an element that is not a limit.
func (t *translator) visit(e *element, s scope) {
	switch e.name {
	case "policies", "inbound", "fragment":
		t.walk(e, s)
	case "backend", "outbound", "on-error":
		s.section = e.name
		t.walk(e, s)
	case "choose":
		t.walkChoice(e, s)
	case "set-variable":
		t.variables.set(e.value("name"), e.value("value"))
		if s.inPolicy { // it may not run
			delete(t.variables, e.value("name"))
		}
	case "forward-request":
		seconds, _ := strconv.Atoi(e.value("timeout"))
		t.timeoutSeconds = max(t.timeoutSeconds, min(seconds, secondsPerDay))
	case "include-fragment":
		t.note(importer.Unread, e, fmt.Sprintf("put the text of the fragment %q in its place", importer.Excerpt(e.value("fragment-id"))))
	default:
		t.trackEffects(e, s)
		t.passOver(e, s)
	}
}

// trackEffects remembers what a policy does to the values that later keys and conditions read.
func (t *translator) trackEffects(e *element, s scope) {
	switch {
	case s.section != "" || s.inPolicy:
	case e.name == "set-header":
		t.overwrittenParts["header:"+strings.ToLower(e.value("name"))] = true
	case e.name == "set-query-parameter":
		t.overwrittenParts["query:"+strings.ToLower(e.value("name"))] = true
	case e.name == "validate-jwt" || e.name == "validate-azure-ad-token":
		source := cmp.Or(e.value("header-name"), e.value("query-parameter-name"), e.value("token-value"), "Authorization")
		if strings.EqualFold(source, "Authorization") {
			t.variables.set(e.value("output-token-variable-name"), "@("+bearerToken+")")
		}
	}
}

// passOver reports a policy that is not translated, and the limits inside it.
func (t *translator) passOver(e *element, s scope) {
	switch {
	case s.inPolicy:
	case limitLikeName.MatchString(e.name):
		t.result.Found++
		t.note(importer.Lost, e, "no policy that can be imported has this name")
	case !harmlessName.MatchString(e.name):
		t.note(importer.Serving, e, "it is not a limit, and noren does not do its work; to keep Azure in front, use --limits-only")
	}
	s.problem = cmp.Or(s.problem, "noren cannot tell when <"+e.name+"> runs it")
	s.inPolicy = true
	t.walk(e, s)
}

// walkChoice walks each branch of a <choose> for the requests that no earlier one takes.
func (t *translator) walkChoice(choose *element, s scope) {
	before := t.variables
	after := maps.Clone(before)
	for _, branch := range choose.children {
		t.variables = maps.Clone(before)
		inside := s
		if branch.name == "when" {
			selection, ok := t.parseCondition(branch.value("condition"))
			others, hasOthers := negate(selection, ok)
			inside.narrow(selection, ok, branch)
			s.narrow(others, hasOthers, branch)
		}
		t.walk(branch, inside)
		// What only some branches have set is no longer known.
		maps.DeleteFunc(after, func(name, code string) bool { return t.variables[name] != code })
	}
	t.variables = after
}

// narrow restricts the scope to a selection. ok is false if the condition was not understood.
func (s *scope) narrow(selection importer.Selection, ok bool, when *element) {
	if ok {
		s.selection, ok = s.selection.And(selection)
	}
	if !ok {
		s.problem = cmp.Or(s.problem, fmt.Sprintf("it depends on the condition of line %d, which a match cannot express", when.line))
	}
}
