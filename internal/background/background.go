// Package background runs what a gateway and a policy both do beside their requests:
// following the blocks, saving who has called, and delivering events.
package background

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/block"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/notify"
	"github.com/noren/noren/internal/records"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/storage"
	"github.com/noren/noren/internal/usage"
)

// jobInterval lets a block reach every gateway within two seconds.
const jobInterval = 500 * time.Millisecond

// Jobs outlive reloads.
type Jobs struct {
	store   storage.Store
	records records.Store
	log     *diagnostics.Log
	options engine.Options
	sender  *notify.Sender

	settings atomic.Pointer[settings]
	adopted  map[string]bool // the limits whose old counts have joined the report

	stop    context.CancelFunc
	running sync.WaitGroup
}

type settings struct {
	config *config.Config
	engine *engine.Engine
}

// New returns jobs that start when they are first configured. If now is not nil, it is
// the clock that limits are decided on.
func New(store storage.Store, now func() time.Time, log *diagnostics.Log) *Jobs {
	j := &Jobs{store: store, records: store.Records(), log: log, adopted: map[string]bool{}}
	j.options = engine.Options{
		Now:       now,
		Blocks:    block.NewList(j.records),
		Directory: identity.NewDirectory(j.records),
		Usage:     j.records,
	}
	j.sender = notify.NewSender(j.records, j.now, log)
	return j
}

// EngineOptions returns those for an engine that works with these jobs.
func (j *Jobs) EngineOptions() engine.Options { return j.options }

func (j *Jobs) now() time.Time { return j.settings.Load().engine.Now() }

// Configure must be called for each config, before it serves. Calls must not overlap.
func (j *Jobs) Configure(c *config.Config, e *engine.Engine) {
	j.settings.Store(&settings{config: c, engine: e})
	if j.stop != nil {
		return
	}
	var ctx context.Context
	ctx, j.stop = context.WithCancel(context.Background())
	if j.isStoreUp() {
		j.refreshBlocks(ctx)
	}
	for _, job := range []func(context.Context){j.refreshBlocks, j.saveDirectory, j.sendEvents, j.adoptOldCounts} {
		j.running.Go(func() {
			RunEvery(ctx, jobInterval, func() { job(ctx) })
		})
	}
}

// Stop must be called before the store is shut down.
func (j *Jobs) Stop() {
	if j.stop == nil {
		return
	}
	j.stop()
	j.running.Wait()
	j.sender.Close()
	if j.isStoreUp() {
		j.saveDirectory(context.Background())
	}
}

func (j *Jobs) isStoreUp() bool { return j.store.Outage() == nil }

// RunEvery calls work once in each interval, until ctx ends.
func RunEvery(ctx context.Context, interval time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			work()
		}
	}
}

func (j *Jobs) warn(ctx context.Context, message string, err error) {
	if err != nil && ctx.Err() == nil && !storage.IsOutage(err) {
		j.log.WarnError(message, err)
	}
}

func (j *Jobs) refreshBlocks(ctx context.Context) {
	j.warn(ctx, "The blocks cannot be read, so they stay as last seen.", j.options.Blocks.Refresh(ctx))
}

func (j *Jobs) saveDirectory(ctx context.Context) {
	j.warn(ctx, "Callers' plans cannot be noted for the dashboard.", j.options.Directory.Save(ctx, j.now()))
}

func (j *Jobs) sendEvents(ctx context.Context) {
	for ctx.Err() == nil {
		c := j.settings.Load().config
		if c.Notify == nil {
			return
		}
		more, err := j.sender.SendSome(ctx, c)
		j.warn(ctx, "Events cannot be read from the store, so they wait.", err)
		if !more {
			return
		}
	}
}

// adoptOldCounts adds to the reports what was counted before the store kept rows of usage.
func (j *Jobs) adoptOldCounts(ctx context.Context) {
	s := j.settings.Load()
	for _, r := range s.engine.Rules().Rules {
		name := r.Limit.Name
		if j.adopted[name] || !r.IsReported() || !s.config.Store.KeepsRecords() || !j.isStoreUp() {
			continue
		}
		j.adopted[name] = j.adoptOnce(ctx, s.engine, r) == nil
	}
}

// adoptOnce leaves a note in the store, so that no gateway does the work again.
func (j *Jobs) adoptOnce(ctx context.Context, e *engine.Engine, r *rule.Rule) error {
	name := "adopted\t" + r.Limit.Name
	note, err := j.records.Note(ctx, j.now(), name)
	if err != nil || note != "" {
		return err
	}
	if err := e.AdoptOldCounts(ctx, r); err != nil {
		return err
	}
	return j.records.SetNotes(ctx, j.now(), map[string]string{name: "yes"}, usage.KeptFor)
}
