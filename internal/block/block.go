// Package block keeps the addresses, clients, users and keys that an operator has cut off.
package block

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/noren/noren/internal/identity"
)

// A Kind is what a block goes by.
type Kind string

// The kinds.
const (
	IP     Kind = "ip"
	Client Kind = "client"
	User   Kind = "user"
	Key    Kind = "key"
)

// A Target is what is blocked.
type Target struct {
	Kind  Kind   `json:"kind"`
	Value string `json:"value"`
}

// OfNetwork returns the target for an address or a range.
func OfNetwork(network netip.Prefix) Target {
	if network.IsSingleIP() {
		return Target{Kind: IP, Value: network.Addr().String()}
	}
	return Target{Kind: IP, Value: network.String()}
}

const digestPrefix = "sha256:"

// OfKey returns the target for an API key or a token.
func OfKey(digest identity.Digest) Target {
	return Target{Kind: Key, Value: digestPrefix + hex.EncodeToString(digest[:])}
}

// String returns the name under which a store keeps the block.
func (t Target) String() string { return string(t.Kind) + " " + t.Value }

func parseTarget(name string) Target {
	kind, value, _ := strings.Cut(name, " ")
	return Target{Kind: Kind(kind), Value: value}
}

// Network returns the range of a target of the kind [IP].
func (t Target) Network() netip.Prefix {
	if addr, err := netip.ParseAddr(t.Value); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	network, _ := netip.ParsePrefix(t.Value)
	return network
}

// Digest returns that of a target of the kind [Key].
func (t Target) Digest() (digest identity.Digest) {
	decoded, _ := hex.DecodeString(strings.TrimPrefix(t.Value, digestPrefix))
	copy(digest[:], decoded)
	return digest
}

// A Block is a target, and when it is let in again.
type Block struct {
	Target
	Until time.Time `json:"until,omitzero"` // zero for never
}

func (b *Block) holdsAt(now time.Time) bool { return b.Until.IsZero() || now.Before(b.Until) }

// A Set is the blocks at one moment. It never changes. A nil one is empty.
type Set struct {
	byTarget  map[Target]*Block
	byNetwork map[netip.Prefix]*Block
	byKey     map[identity.Digest]*Block
	lengths   []int // of the networks' prefixes
}

func newSet(blocks []Block) *Set {
	if len(blocks) == 0 {
		return nil
	}
	s := &Set{byTarget: map[Target]*Block{}, byNetwork: map[netip.Prefix]*Block{}, byKey: map[identity.Digest]*Block{}}
	for i := range blocks {
		b := &blocks[i]
		s.byTarget[b.Target] = b
		switch b.Kind {
		case IP:
			s.addNetwork(b)
		case Key:
			s.byKey[b.Digest()] = b
		default:
		}
	}
	return s
}

func (s *Set) addNetwork(b *Block) {
	network := b.Network()
	s.byNetwork[network] = b
	if !slices.Contains(s.lengths, network.Bits()) {
		s.lengths = append(s.lengths, network.Bits())
	}
}

func ifHolding(b *Block, now time.Time) *Block {
	if b == nil || !b.holdsAt(now) {
		return nil
	}
	return b
}

// Find returns the block of just this target, or nil.
func (s *Set) Find(target Target, now time.Time) *Block {
	if s == nil {
		return nil
	}
	return ifHolding(s.byTarget[target], now)
}

// OfAddress returns a block whose range holds addr, or nil.
func (s *Set) OfAddress(addr netip.Addr, now time.Time) *Block {
	if s == nil {
		return nil
	}
	for _, bits := range s.lengths {
		network, err := addr.Prefix(bits)
		if b := ifHolding(s.byNetwork[network], now); b != nil && err == nil {
			return b
		}
	}
	return nil
}

// HasKeys reports whether any key is blocked.
func (s *Set) HasKeys() bool { return s != nil && len(s.byKey) > 0 }

// OfKey returns the block of an API key or a token, or nil. A token may also have been
// blocked by the digest of its whole text.
func (s *Set) OfKey(key string, now time.Time) *Block {
	if key == "" || !s.HasKeys() {
		return nil
	}
	found := ifHolding(s.byKey[identity.DigestOf(key)], now)
	if found == nil && identity.LooksLikeJWT(key) {
		found = ifHolding(s.byKey[DigestOf(key)], now)
	}
	return found
}

// OfCaller returns the block of a caller's client or user, or nil.
func (s *Set) OfCaller(caller *identity.Caller, now time.Time) *Block {
	if b := s.Find(Target{Kind: Client, Value: caller.Client}, now); b != nil {
		return b
	}
	return s.Find(Target{Kind: User, Value: caller.User}, now)
}

// All returns the blocks that hold now, in order. It is never nil, which JSON would write as null.
func (s *Set) All(now time.Time) []Block {
	all := []Block{}
	if s == nil {
		return all
	}
	for _, b := range s.byTarget {
		if b.holdsAt(now) {
			all = append(all, *b)
		}
	}
	slices.SortFunc(all, func(a, b Block) int { return strings.Compare(a.String(), b.String()) })
	return all
}
