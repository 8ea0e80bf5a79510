package admin

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/report"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

const (
	// maxPastPeriods is how many of a key's rows a search shows.
	maxPastPeriods = 24

	// searchTimeout keeps a silent store from costing its timeout once for every limit.
	searchTimeout = 10 * time.Second
)

// A searchRequest needs a text or a key.
type searchRequest struct {
	// Text is a name, an address, an API key, a token, or the value of any other key.
	Text string `json:"text"`

	// Keys are shown first, even if they are unused. Without a text, the search is for
	// whomever the first of them names.
	Keys []KeyRequest `json:"keys"`
}

// A SearchAnswer is all that is known of a caller. It holds no secret, even if the text was one.
type SearchAnswer struct {
	Caller  *foundCaller `json:"caller,omitempty"`
	Address string       `json:"address,omitempty"`
	Keys    []foundKey   `json:"keys"`
	foundBlocks

	// Unsearched are the limits whose keys have parts that the text does not give. Only
	// their top keys were searched.
	Unsearched []string `json:"unsearched"`

	// Trouble is set if the store or the lookup service has failed, so that keys may be missing.
	Trouble string `json:"trouble,omitempty"`
}

type foundCaller struct {
	Client string            `json:"client,omitempty"`
	Group  string            `json:"group,omitempty"`
	User   string            `json:"user,omitempty"`
	Claims map[string]string `json:"claims,omitempty"` // those that limits count by
	Plan   string            `json:"plan,omitempty"`
}

type foundKey struct {
	KeyAnswer
	Periods []report.Line `json:"periods,omitempty"` // the newest first
	Error   string        `json:"error,omitempty"`   // why there are no figures
}

// A search finds the keys of one caller under every rule.
type search struct {
	*Settings
	refs refs

	// Each of these may be empty.
	text   string
	addr   netip.Addr
	caller *identity.Caller

	answer  SearchAnswer
	visited map[ruleKey]bool
}

type ruleKey struct {
	rule   *rule.Rule
	stored string
}

func (h *Handler) search(ctx context.Context, asked searchRequest) (SearchAnswer, error) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	settings := h.settings.Load()
	s := search{
		Settings: settings,
		refs:     h.refs,
		text:     settings.bareKey(asked.Text),
		answer:   SearchAnswer{Keys: []foundKey{}, Unsearched: []string{}},
		visited:  map[ruleKey]bool{},
	}
	if s.text == "" && len(asked.Keys) == 0 {
		return s.answer, errors.New("give a client, a user, an address, an API key, or the value of a header")
	}
	if s.text != "" {
		s.identifyText(ctx)
	}
	for i, request := range asked.Keys {
		t, err := h.findTarget(ctx, s.Settings, request)
		if err != nil {
			return s.answer, err
		}
		value, _, _ := t.inspect(ctx) // visit reports a failure
		if i == 0 && s.text == "" {
			s.identifyKey(t.rule, value)
		}
		s.visit(ctx, t.rule, value, true)
	}
	if s.text != "" || s.addr.IsValid() || s.caller != nil {
		for _, r := range s.Engine.Rules().Rules {
			s.searchRule(ctx, r)
		}
	}
	s.describeCaller()
	return s.answer, nil
}

func (s *search) identifyText(ctx context.Context) {
	s.addr, _ = key.ParseAddress(s.text)
	var err error
	s.caller, err = s.Engine.FindCaller(ctx, s.text)
	s.noteTrouble(err)
}

// identifyKey goes only by the key's own parts. Whoever was last seen behind an address
// or a header may not be the only one.
func (s *search) identifyKey(r *rule.Rule, value key.Value) {
	for _, part := range r.Key {
		if part.FromCredentials() && part.ValueOf(&value.Caller) != "" {
			s.caller = part.Shared(&value.Caller)
			return
		}
	}
	if len(r.Key) == 1 && (r.Key.Has(key.IP) || value.ByAddress) {
		s.addr, _ = key.ParseAddress(value.Shown)
		s.text = value.Shown
	}
}

func (s *search) describeCaller() {
	if c := s.caller; c != nil {
		s.answer.Caller = &foundCaller{Client: c.Client, Group: c.Group, User: c.User, Claims: c.Claims, Plan: c.Plan}
	}
	if s.addr.IsValid() {
		s.answer.Address = s.targetOfAddress(s.addr).Value
	}
	s.answer.foundBlocks = s.findBlocks()
}

func (s *search) noteTrouble(err error) {
	if errors.Is(err, engine.ErrStore) || errors.Is(err, identity.ErrUnavailable) {
		s.answer.Trouble = cmp.Or(s.answer.Trouble, err.Error())
	}
}

func (s *search) searchRule(ctx context.Context, r *rule.Rule) {
	if r.Key.Has(key.Global) && len(r.Key) == 1 {
		s.visitGlobal(ctx, r)
		return
	}
	if s.caller != nil {
		if value, isComplete := r.Key.OfCaller(s.caller); isComplete {
			s.visit(ctx, r, value, s.mayApplyToCaller(r))
			return
		}
	}

	isOwnAddress := s.addr.IsValid() && r.Key.Has(key.IP)
	lacksAddress := !s.addr.IsValid() && r.Key.Has(key.IP)
	if len(r.Key) > 1 || s.caller != nil || lacksAddress {
		s.answer.Unsearched = append(s.answer.Unsearched, r.Name)
	}
	// A name that is known, such as a user's, must not go to the lookup service as an API key.
	lacksClient := s.caller != nil && (r.Key.Has(key.Client) || r.Key.Has(key.Group))
	if len(r.Key) == 1 && s.text != "" && !lacksClient {
		values, err := s.findKeys(ctx, r, []string{s.text})
		s.noteTrouble(err) // any other error means that the text is no key of this rule
		for _, value := range values {
			s.visit(ctx, r, value, isOwnAddress)
		}
	}
	for _, top := range s.Observer.TopKeys(r) {
		if !top.Keyless && (s.isCaller(&top.Value.Caller) || s.isPartOf(top.Value.Shown)) {
			s.visit(ctx, r, top.Value, false)
		}
	}
}

// visitGlobal shows a key that all callers share only while it refuses them.
func (s *search) visitGlobal(ctx context.Context, r *rule.Rule) {
	if s.caller == nil && !s.addr.IsValid() {
		return
	}
	value, _ := r.Key.OfCaller(cmp.Or(s.caller, &identity.Caller{Plan: identity.Anonymous}))
	usage, err := s.Engine.Inspect(ctx, r, value)
	s.noteTrouble(err)
	if usage.Exhausted && s.mayApplyToCaller(r) {
		s.visit(ctx, r, value, true)
	}
}

func (s *search) mayApplyToCaller(r *rule.Rule) bool {
	var subject match.Subject
	subject.Addr = s.addr
	subject.Caller = *cmp.Or(s.caller, &identity.Caller{Plan: identity.Anonymous})
	return r.Match.MayCover(&subject) && !r.Except.AlwaysExempts(&subject)
}

func (s *search) isCaller(other *identity.Caller) bool {
	switch c := s.caller; {
	case c == nil:
		return false
	case c.User != "":
		return other.User == c.User
	case c.Client != "":
		return other.Client == c.Client
	case c.Group != "":
		return other.Group == c.Group
	default:
		return hasClaims(other, c.Claims)
	}
}

func hasClaims(caller *identity.Caller, claims map[string]string) bool {
	for name, value := range claims {
		if caller.Claims[name] != value {
			return false
		}
	}
	return true
}

// isPartOf reports whether a key, as it is shown, has the text for one of its parts.
func (s *search) isPartOf(shown string) bool {
	if s.text == "" {
		return false
	}
	spellings := []string{s.text, string(key.AppendDigest(nil, s.text))}
	if s.addr.IsValid() {
		spellings = append(spellings, s.targetOfAddress(s.addr).Value)
	}
	return slices.ContainsFunc(spellings, func(text string) bool { return strings.Contains(" "+shown+" ", " "+text+" ") })
}

// visit adds a key to the answer if it has been used. One that has not may be a secret
// that was read as another kind of key, so it is added only if evenIfUnused.
func (s *search) visit(ctx context.Context, r *rule.Rule, value key.Value, evenIfUnused bool) {
	if s.visited[ruleKey{r, value.Stored}] {
		return
	}
	s.visited[ruleKey{r, value.Stored}] = true

	value, planErr := s.Engine.WithPlan(ctx, r, value, "")
	usage, inspectErr := s.Engine.Inspect(ctx, r, value)
	rows, historyErr := s.Engine.History(ctx, r, value)
	err := cmp.Or(planErr, inspectErr, historyErr)
	s.noteTrouble(err)
	if !evenIfUnused && !usage.IsInUse() && len(rows) == 0 {
		return
	}

	found := foundKey{KeyAnswer: KeyAnswer{KeyUsage: usage, Ref: s.refs.add(r, value)}}
	if err != nil {
		found.Figures = nil
		found.Exhausted = false
		found.Error = err.Error()
	}
	for _, row := range rows[:min(len(rows), maxPastPeriods)] {
		found.Periods = append(found.Periods, report.LineOf(&row, s.Engine.Now(), r.Currency))
	}
	s.answer.Keys = append(s.answer.Keys, found)
}
