package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/noren/noren/internal/block"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/key"
)

func (s *Settings) parseTarget(ctx context.Context, asked BlockRequest) (block.Target, error) {
	kind := block.Kind(strings.ToLower(string(asked.Kind)))
	text := strings.TrimSpace(asked.Value)
	switch kind {
	case block.IP:
		network, err := config.ParseNetwork(text)
		if err != nil {
			return block.Target{}, errors.New("write an address or a range, such as 203.0.113.7 or 203.0.113.0/24")
		}
		if !strings.Contains(text, "/") {
			return s.targetOfAddress(network.Addr()), nil
		}
		return block.OfNetwork(network), nil
	case block.Key:
		return s.parseKey(s.bareKey(text))
	case block.Client, block.User:
		return s.parseName(ctx, kind, text)
	default:
		return block.Target{}, errors.New("what is blocked is an ip, a client, a user or a key")
	}
}

// targetOfAddress takes in all of an IPv6 network, since its owner can use any address in it.
func (s *Settings) targetOfAddress(addr netip.Addr) block.Target {
	return block.OfNetwork(request.NetworkOf(addr, s.Config.IPv6Prefix))
}

// bareKey takes off what is pasted with a key: its header's or parameter's name, and "Bearer".
func (s *Settings) bareKey(text string) string {
	resolver := &s.Engine.Rules().Identity
	text = strings.TrimSpace(text)
	if resolver.KnowsKey(text) {
		return text
	}
	for _, location := range resolver.Locations {
		switch {
		case location.Header != "":
			text = trimLabel(text, location.Header+":")
		case location.Query != "":
			text = trimLabel(text, location.Query+"=")
		}
	}
	return trimLabel(trimLabel(text, "Authorization:"), "Bearer ")
}

// trimLabel removes a prefix in any letter case, and the spaces after it.
func trimLabel(text, label string) string {
	if len(text) < len(label) || !strings.EqualFold(text[:len(label)], label) {
		return text
	}
	return strings.TrimSpace(text[len(label):])
}

// parseKey takes a key, a token or a digest.
func (s *Settings) parseKey(text string) (block.Target, error) {
	if text == "" {
		return block.Target{}, errors.New("give the key or the token")
	}
	digest, err := config.ParseAPIKey(text)
	isConfigured := s.Engine.Rules().Identity.Clients[digest] != nil
	if identity.LooksLikeJWT(text) && !isConfigured {
		digest = block.DigestOf(text)
	}
	return block.OfKey(digest), err
}

// parseName takes a client's API key for its name. It refuses any other key, since a name
// is kept in clear.
func (s *Settings) parseName(ctx context.Context, kind block.Kind, text string) (block.Target, error) {
	if !identity.ValidName(text) && !identity.LooksLikeJWT(text) {
		return block.Target{}, fmt.Errorf("no %s can have that name", kind)
	}
	target := block.Target{Kind: kind, Value: text}
	if s.knowsName(ctx, target) {
		return target, nil
	}

	bare := s.bareKey(text)
	if kind == block.Client {
		if client, _ := s.Engine.FindClient(ctx, bare); client != nil {
			return block.Target{Kind: kind, Value: client.Client}, nil
		}
	}
	isBlockedKey := s.Engine.Options().Blocks.Current().OfKey(bare, s.Engine.Now()) != nil
	if isBlockedKey || identity.LooksLikeJWT(bare) || s.Engine.IsKey(ctx, bare) {
		return block.Target{}, fmt.Errorf("that is a key or a token; block it as a key, or give the %s's name", kind)
	}
	return target, nil
}

// knowsName reports whether a client or a user is configured, or has been seen lately.
func (s *Settings) knowsName(ctx context.Context, target block.Target) bool {
	part := key.Part{Kind: key.Client}
	if target.Kind == block.User {
		part.Kind = key.User
	}
	caller, _ := s.Engine.FindKnown(ctx, part, target.Value)
	return caller != nil && part.ValueOf(caller) == target.Value
}

// loggedValue leaves out a name that nobody is known by, since it may be a secret.
func (s *Settings) loggedValue(ctx context.Context, target block.Target) string {
	isName := target.Kind == block.Client || target.Kind == block.User
	if isName && !s.knowsName(ctx, target) {
		return "(unknown)"
	}
	return target.Value
}

// checkCanExist returns a note if the target may exist, but is not known to.
func (s *Settings) checkCanExist(ctx context.Context, target block.Target, typed string) (note string, err error) {
	switch target.Kind {
	case block.Client:
		client, err := s.Engine.FindClient(ctx, target.Value)
		if client == nil && err == nil {
			note = "No gateway has seen that client lately, so check the spelling."
		}
		return note, err
	case block.User:
		if s.Engine.Rules().Identity.Tokens == nil {
			return "", errors.New("there are no users, because the config has no jwt")
		}
		if !s.knowsName(ctx, target) {
			note = "This gateway knows no such user, so check the spelling."
		}
		return note, nil
	case block.Key:
		return s.checkKeyCanExist(ctx, target, s.bareKey(typed))
	default:
		return "", nil
	}
}

func (s *Settings) checkKeyCanExist(ctx context.Context, target block.Target, text string) (note string, err error) {
	resolver := &s.Engine.Rules().Identity
	isDigest := strings.EqualFold(text, target.Value)
	isToken := resolver.Tokens != nil && identity.LooksLikeJWT(text)
	if isToken || resolver.OwnerOf(target.Digest()) != nil {
		return "", nil
	}
	if s.knowsName(ctx, block.Target{Kind: block.Client, Value: text}) {
		return "", errors.New("that is a client's name; block it as a client, or give one of its keys")
	}
	if !isDigest && resolver.Lookup != nil {
		owner, err := resolver.ResolveKey(ctx, text)
		if owner.Client != "" {
			return "", nil
		}
		if err != nil {
			note = "The lookup service cannot tell whose key that is, so check the spelling."
		}
	}

	switch {
	case resolver.Lookup != nil || (isDigest && resolver.Tokens != nil):
		return cmp.Or(note, "No client is known to have that key, so check the spelling."), nil
	case resolver.UsesKeys():
		return "", errors.New("no client has that key")
	default:
		return "The config has no clients, so the key is looked for only in " + resolver.Locations.String() + " and as a bearer token.", nil
	}
}
