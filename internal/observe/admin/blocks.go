package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/noren/noren/internal/block"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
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
	h.log.Info("A block was added.", "kind", string(answer.Kind), "value", s.loggedValue(ctx, answer.Target), "for", asked.For)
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
	h.log.Info("A block was removed.", "kind", string(found.Kind), "value", s.loggedValue(ctx, found.Target))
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
