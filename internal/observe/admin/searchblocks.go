package admin

import (
	"slices"

	"github.com/noren/noren/internal/block"
)

// foundBlocks are what a search tells of blocks.
type foundBlocks struct {
	Targets []block.Target `json:"targets"` // what can be blocked of the caller
	Blocks  []block.Block  `json:"blocks"`  // those that hold it back

	// UnknownKeyBlocks counts the blocked keys and tokens whose owners this gateway does
	// not know. Any of them may be the caller's.
	UnknownKeyBlocks int `json:"unknown_key_blocks,omitempty"`
}

func (s *search) findBlocks() foundBlocks {
	blocks := s.Engine.Options().Blocks.Current()
	now := s.Engine.Now()
	found := foundBlocks{Targets: s.blockTargets(), Blocks: []block.Block{}}
	add := func(b *block.Block) {
		if b != nil && !slices.Contains(found.Blocks, *b) {
			found.Blocks = append(found.Blocks, *b)
		}
	}
	if s.addr.IsValid() {
		add(blocks.OfAddress(s.addr, now))
	}

	// A name or a key may be blocked although no gateway knows it any more.
	add(blocks.OfKey(s.text, now))
	asText := []block.Target{{Kind: block.Client, Value: s.text}, {Kind: block.User, Value: s.text}}
	for _, target := range slices.Concat(found.Targets, asText) {
		add(blocks.Find(target, now))
	}
	if s.caller == nil || s.textIsCredential() {
		return found
	}

	resolver := &s.Engine.Rules().Identity
	for _, b := range blocks.All(now) {
		if b.Kind != block.Key {
			continue
		}
		switch owner := resolver.OwnerOf(b.Digest()); {
		case owner == nil && (resolver.Lookup != nil || resolver.Tokens != nil):
			found.UnknownKeyBlocks++
		case owner != nil && owner.Client == s.caller.Client:
			add(&b)
		}
	}
	return found
}

func (s *search) blockTargets() []block.Target {
	targets := []block.Target{}
	if s.addr.IsValid() {
		targets = append(targets, s.targetOfAddress(s.addr))
	}
	if s.caller == nil {
		return targets
	}
	if s.caller.User != "" {
		targets = append(targets, block.Target{Kind: block.User, Value: s.caller.User})
	}
	if s.caller.Client != "" {
		targets = append(targets, block.Target{Kind: block.Client, Value: s.caller.Client})
	}
	if s.textIsCredential() {
		asKey, _ := s.parseKey(s.text) // a credential is well formed
		targets = append(targets, asKey)
	}
	return targets
}

func (s *search) textIsCredential() bool { return s.Engine.Rules().IsCredential(s.text) }
