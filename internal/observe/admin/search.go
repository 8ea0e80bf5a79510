package admin

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/noren/noren/internal/block"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/report"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// maxPastPeriods is how many of a key's rows a search shows.
const maxPastPeriods = 24

// A searchRequest has a name, an address, an API key or the value of any other key.
type searchRequest struct {
	Text string `json:"text"`
}

// A searchAnswer is all that is known of a caller. It holds no secret, even if the text was one.
type searchAnswer struct {
	Caller *foundCaller `json:"caller,omitempty"`
	Keys   []foundKey   `json:"keys"`

	// Targets are what can be blocked of the caller, and Blocks those that hold it back.
	Targets []block.Target `json:"targets"`
	Blocks  []block.Block  `json:"blocks"`

	// Unsearched are the limits whose keys have parts that the text does not give. Only
	// their top keys were searched.
	Unsearched []string `json:"unsearched"`
}

type foundCaller struct {
	Client string `json:"client,omitempty"`
	Group  string `json:"group,omitempty"`
	User   string `json:"user,omitempty"`
	Plan   string `json:"plan,omitempty"`
}

type foundKey struct {
	KeyAnswer
	Periods []report.Line `json:"periods,omitempty"` // the newest first
	Error   string        `json:"error,omitempty"`   // why there are no figures
}

// A search finds the keys of one text under every rule.
type search struct {
	*Settings
	text   string
	addr   netip.Addr       // valid if the text is an address
	caller *identity.Caller // may be nil
}

func (h *Handler) search(ctx context.Context, asked searchRequest) (searchAnswer, error) {
	s := search{Settings: h.settings.Load(), text: strings.TrimSpace(asked.Text)}
	answer := searchAnswer{Keys: []foundKey{}, Unsearched: []string{}}
	if s.text == "" {
		return answer, errors.New("give a client, a user, an address, an API key, or the value of a header")
	}
	s.addr, _ = key.ParseAddress(s.text)
	var err error
	if s.caller, err = s.Engine.FindCaller(ctx, s.text); err != nil {
		return answer, err
	}
	if c := s.caller; c != nil {
		answer.Caller = &foundCaller{Client: c.Client, Group: c.Group, User: c.User, Plan: c.Plan}
	}
	answer.Targets, answer.Blocks = s.findBlocks()

	for _, r := range s.Engine.Rules().Rules {
		own, isComplete := s.ownKeys(ctx, r)
		if !isComplete {
			answer.Unsearched = append(answer.Unsearched, r.Name)
		}
		for _, value := range s.withTopKeys(r, own) {
			found := h.describeKey(ctx, s.Settings, r, value)
			if found.IsInUse() || len(found.Periods) > 0 || s.surelyHas(r, value) {
				answer.Keys = append(answer.Keys, found)
			}
		}
	}
	return answer, nil
}

// ownKeys returns the keys that the text or its caller spell out under a rule.
func (s *search) ownKeys(ctx context.Context, r *rule.Rule) (keys []key.Value, isComplete bool) {
	if r.Key.Has(key.Global) {
		return nil, true
	}
	if s.caller != nil {
		if value, isComplete := r.Key.OfCaller(s.caller); isComplete {
			return []key.Value{value}, true
		}
	}
	if len(r.Key) > 1 {
		return nil, false
	}
	keys, _ = s.findKeys(ctx, r, []string{s.text}) // an error means that it is no key of this rule
	return keys, true
}

// withTopKeys adds the busy keys that the caller was last seen behind, or that hold the text.
func (s *search) withTopKeys(r *rule.Rule, keys []key.Value) []key.Value {
	if r.Key.Has(key.Global) {
		return keys
	}
	shown := []string{s.text, string(key.AppendDigest(nil, s.text))}
	if s.addr.IsValid() {
		shown = append(shown, s.targetOfAddress(s.addr).Value)
	}
	for _, top := range s.Observer.TrackedKeys(r) {
		holdsText := slices.ContainsFunc(shown, func(text string) bool { return strings.Contains(" "+top.Shown+" ", " "+text+" ") })
		isListed := slices.ContainsFunc(keys, func(value key.Value) bool { return value.Stored == top.Stored })
		if !isListed && (holdsText || s.isCaller(&top.Caller)) {
			keys = append(keys, top)
		}
	}
	return keys
}

func (s *search) isCaller(other *identity.Caller) bool {
	if s.caller == nil {
		return false
	}
	if s.caller.Client != "" {
		return other.Client == s.caller.Client
	}
	return s.caller.User != "" && other.User == s.caller.User
}

// surelyHas reports whether a key is the caller's or the address's even if it is unused.
func (s *search) surelyHas(r *rule.Rule, value key.Value) bool {
	if s.caller != nil {
		own, isComplete := r.Key.OfCaller(s.caller)
		return isComplete && own.Stored == value.Stored
	}
	return s.addr.IsValid() && r.Key.Has(key.IP)
}

func (h *Handler) describeKey(ctx context.Context, s *Settings, r *rule.Rule, value key.Value) (found foundKey) {
	value, planErr := s.Engine.WithPlan(ctx, r, value, "")
	usage, inspectErr := s.Engine.Inspect(ctx, r, value)
	rows, historyErr := s.Engine.History(ctx, r, value)
	found.KeyAnswer = KeyAnswer{KeyUsage: usage, Ref: h.refs.add(r, value)}
	if err := cmp.Or(planErr, inspectErr, historyErr); err != nil {
		found.Figures = nil
		found.Error = err.Error()
	}
	for _, row := range rows[:min(len(rows), maxPastPeriods)] {
		found.Periods = append(found.Periods, report.LineOf(&row, s.Engine.Now(), r.Currency))
	}
	return found
}

func (s *search) findBlocks() (targets []block.Target, holding []block.Block) {
	blocks := s.Engine.Options().Blocks.Current()
	now := s.Engine.Now()
	targets = []block.Target{}
	holding = []block.Block{}
	if s.addr.IsValid() {
		targets = append(targets, s.targetOfAddress(s.addr))
		if found := blocks.OfAddress(s.addr, now); found != nil {
			holding = append(holding, *found)
		}
	}

	// A name or a key may be blocked although no gateway knows it any more.
	resolver := &s.Engine.Rules().Identity
	asKey := block.OfKey(identity.DigestOf(s.text))
	candidates := []block.Target{asKey, {Kind: block.Client, Value: s.text}, {Kind: block.User, Value: s.text}}
	if resolver.KnowsKey(s.text) {
		targets = append(targets, asKey)
	}
	if s.caller != nil && s.caller.Client != "" {
		targets = append(targets, block.Target{Kind: block.Client, Value: s.caller.Client})
		for _, digest := range resolver.KeysOf(s.caller.Client) {
			candidates = append(candidates, block.OfKey(digest))
		}
	}
	if s.caller != nil && s.caller.User != "" {
		targets = append(targets, block.Target{Kind: block.User, Value: s.caller.User})
	}
	for _, target := range slices.Concat(candidates, targets) {
		if found := blocks.Find(target, now); found != nil && !slices.Contains(holding, *found) {
			holding = append(holding, *found)
		}
	}
	return targets, holding
}
