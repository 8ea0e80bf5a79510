package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/noren/noren/internal/block"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/request"
)

// A BlockRequest names what to block, or to let in again.
type BlockRequest struct {
	Kind  block.Kind `json:"kind"`
	Value string     `json:"value"`
	For   string     `json:"for,omitempty"` // a length of time; empty for ever
}

// A BlockAnswer is the block that has been made or removed.
type BlockAnswer struct {
	block.Block

	// Note, if set, is a sentence on why the effect may not be what is expected.
	Note string `json:"note,omitempty"`
}

func (h *Handler) block(ctx context.Context, asked BlockRequest) (answer BlockAnswer, err error) {
	s := h.settings.Load()
	if answer.Target, err = s.parseTarget(ctx, asked); err != nil {
		return answer, err
	}
	if answer.Note, err = s.checkCanExist(ctx, answer.Target, asked.Value); err != nil {
		return answer, err
	}
	now := s.Engine.Now()
	if asked.For != "" {
		length, err := config.ParseDuration(strings.TrimSpace(asked.For))
		if err != nil {
			return answer, fmt.Errorf("the length of the block: %w", err)
		}
		answer.Until = now.Add(length + time.Second - 1).Truncate(time.Second).UTC()
	}

	if err := s.Engine.Options().Blocks.Add(ctx, now, answer.Block); err != nil {
		return answer, engine.StoreFailure(err)
	}
	if !s.Config.Store.KeepsRecords() {
		answer.Note = strings.TrimSpace(answer.Note + " There is no state file, so a restart ends the block.")
	}
	h.log.Info("A block was added.", "kind", string(answer.Kind), "value", answer.Value, "for", asked.For)
	return answer, nil
}

func (h *Handler) unblock(ctx context.Context, asked BlockRequest) (BlockAnswer, error) {
	s := h.settings.Load()
	list := s.Engine.Options().Blocks
	now := s.Engine.Now()
	if err := list.Refresh(ctx); err != nil {
		return BlockAnswer{}, engine.StoreFailure(err)
	}
	found := list.Current().Find(block.Target{Kind: asked.Kind, Value: asked.Value}, now) // as blocks lists it
	if found == nil {
		target, err := s.parseTarget(ctx, asked)
		if err != nil {
			return BlockAnswer{}, err
		}
		found = list.Current().Find(target, now)
		if found == nil {
			return BlockAnswer{}, notFound(errors.New(strings.TrimSpace("there is no such block. " + s.noteWiderBlock(target))))
		}
	}

	if err := list.Remove(ctx, now, found.Target); err != nil {
		return BlockAnswer{}, engine.StoreFailure(err)
	}
	h.log.Info("A block was removed.", "kind", string(found.Kind), "value", found.Value)
	return BlockAnswer{Block: *found, Note: s.noteWiderBlock(found.Target)}, nil
}

func (s *Settings) noteWiderBlock(target block.Target) string {
	if target.Kind != block.IP {
		return ""
	}
	other := s.Engine.Options().Blocks.Current().OfAddress(target.Network().Addr(), s.Engine.Now())
	if other == nil {
		return ""
	}
	return "The block of " + other.Value + " still holds."
}

func (h *Handler) serveBlocks(w http.ResponseWriter, r *http.Request) {
	e := h.settings.Load().Engine
	list := e.Options().Blocks
	if err := list.Refresh(r.Context()); err != nil {
		writeFailure(w, engine.StoreFailure(err))
		return
	}
	writeJSON(w, http.StatusOK, list.Current().All(e.Now()))
}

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
		digest, err := config.ParseAPIKey(strings.TrimPrefix(text, "Bearer "))
		return block.OfKey(digest), err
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

// parseName takes a client's API key for its name.
func (s *Settings) parseName(ctx context.Context, kind block.Kind, text string) (block.Target, error) {
	if kind == block.Client {
		if client, _ := s.Engine.FindClient(ctx, text); client != nil {
			text = client.Client
		}
	}
	if identity.LooksLikeJWT(text) {
		return block.Target{}, errors.New("that is a token; block it as a key, or give the user's name")
	}
	if !identity.ValidName(text) {
		return block.Target{}, fmt.Errorf("no %s can have that name", kind)
	}
	return block.Target{Kind: kind, Value: text}, nil
}

// checkCanExist returns a note if the target may exist, but is not known to.
func (s *Settings) checkCanExist(ctx context.Context, target block.Target, typed string) (note string, err error) {
	resolver := &s.Engine.Rules().Identity
	switch target.Kind {
	case block.Client:
		client, err := s.Engine.FindClient(ctx, target.Value)
		if client == nil && err == nil {
			note = "No gateway has seen that client lately, so check the spelling."
		}
		return note, err
	case block.User:
		if resolver.Tokens == nil {
			return "", errors.New("there are no users, because the config has no jwt")
		}
		return "", nil
	case block.Key:
		isConfigured := resolver.Clients[target.Digest()] != nil
		mayBeToken := resolver.Tokens != nil && (identity.LooksLikeJWT(typed) || target.Value == typed)
		switch {
		case isConfigured || mayBeToken || resolver.Lookup != nil:
			return "", nil
		case resolver.UsesKeys():
			return "", errors.New("no client has that key")
		default:
			return "The config has no clients, so the key is looked for only in " + resolver.Locations.String() + " and as a bearer token.", nil
		}
	default:
		return "", nil
	}
}
