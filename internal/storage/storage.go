// Package storage opens the store that a config describes.
package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/records"
	"github.com/noren/noren/sqlitestore"
)

// A Store is a [noren.Store] that its opener must shut down.
type Store interface {
	noren.Store
	State() State
	Records() records.Store

	// Outage is that of [State], and cheaper to ask for.
	Outage() error

	// Shutdown saves the counts. It waits for a Redis that is down until ctx ends.
	Shutdown(ctx context.Context) error
}

// State is how a store stands.
type State struct {
	noren.MemoryStats
	Kind   string
	Nodes  int
	Outage error // why limits follow their on_store_error, if they do
}

// Open opens the store that c describes, or says what to do about it.
func Open(c config.Store, log *diagnostics.Log) (Store, error) {
	if c.Redis != nil {
		return openRedis(c, log)
	}
	if c.Path == "" {
		return openMemory(c.MaxMemory), nil
	}
	opened, err := sqlitestore.Open(c.Path, sqlitestore.Options{
		MaxBytes: c.MaxMemory,
		OnRepair: func(repair sqlitestore.Repair) { logRepair(log, repair) },
		OnFailure: func(cause error) {
			log.WarnError("Counts are not being saved, so a crash would lose the latest. Trying again each second.", cause)
		},
	})
	switch {
	case err == nil:
		return fileStore{opened}, nil
	case errors.Is(err, sqlitestore.ErrCorrupt):
		return nil, fmt.Errorf("%w; move it and its -wal file away, then restore a backup or start every count from zero", err)
	case errors.Is(err, sqlitestore.ErrNewer):
		return nil, fmt.Errorf("%w; upgrade noren, or set store.path to another file", err)
	case errors.Is(err, sqlitestore.ErrInUse):
		return nil, fmt.Errorf("%w; stop the other noren, or give this one its own store.path", err)
	default:
		return nil, fmt.Errorf("%w; set store.path to a file in a writable folder, or to none to count in memory only", err)
	}
}

func logRepair(log *diagnostics.Log, repair sqlitestore.Repair) {
	message := "The state file was changed from outside, and has been written anew with every count."
	if repair.Incomplete {
		message = "The state file was overwritten just after the start, and has been written anew without the quotas and bans that were not yet read."
	}
	attrs := []slog.Attr{slog.Any("cause", repair.Cause)}
	if len(repair.KeptAside) > 0 {
		message += " What was in its place is kept aside; to use that, stop the gateway first."
		attrs = append(attrs, slog.String("kept", strings.Join(repair.KeptAside, ", ")))
	}
	log.LogAttrs(context.Background(), slog.LevelWarn, message, attrs...)
}

type fileStore struct{ *sqlitestore.Store }

func (s fileStore) State() State { return State{MemoryStats: s.Stats(), Kind: "sqlite", Nodes: 1} }

func (fileStore) Outage() error { return nil }

func (s fileStore) Shutdown(context.Context) error { return s.Close() }
