package httplimit_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/httplimit"
)

type unreachableStore struct{}

func (unreachableStore) Apply(context.Context, time.Time, []noren.Op, []noren.Decision) error {
	return errors.New("unreachable")
}

func TestAFailingStoreIsLoggedWithWhatItDoesToRequests(t *testing.T) {
	for dryRun, want := range map[bool]struct{ status, message string }{
		false: {"503", "Requests get 503"},
		true:  {"200", "without being counted"},
	} {
		var log strings.Builder
		options := httplimit.Options{Store: unreachableStore{}, Logger: slog.New(slog.NewTextHandler(&log, nil))}
		expect(t, guarded(t, options, nothing, httplimit.Rule{Limit: hourly("api", 1), DryRun: dryRun}), want.status, "/")
		if !strings.Contains(log.String(), want.message) || strings.Count(log.String(), "\n") != 1 {
			t.Errorf("got %q, want only %q", log.String(), want.message)
		}
	}
}
