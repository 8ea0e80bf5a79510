package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/storage"
	"github.com/noren/noren/internal/tool/paceproxy"
	"github.com/noren/noren/redisstore"
)

// A paceRate is what --rate and --redis ask for.
type paceRate struct {
	limit noren.Limit
	redis *config.Redis // nil if the proxy counts alone
}

// parsePaceRate returns nil if no rate is given. A flag that is given but empty is
// an error, since it is most likely an unset variable.
func parsePaceRate(cmd *cobra.Command, rateText, redisURL string) (*paceRate, error) {
	shared := cmd.Flags().Changed("redis")
	if !cmd.Flags().Changed("rate") {
		if shared {
			return nil, errors.New("--redis shares a rate, so it needs one, as in --rate 25/s")
		}
		return nil, nil
	}
	amount, per, err := config.ParseRate(rateText)
	if err != nil {
		return nil, fmt.Errorf("--rate %q: %w", rateText, err)
	}
	if amount == 0 {
		return nil, fmt.Errorf("--rate %q: the amount must be above 0, or nothing would be sent", rateText)
	}
	rate := &paceRate{limit: paceproxy.EvenLimit(amount, per)}
	if shared {
		if rate.redis, err = config.ParseRedisURL(redisURL); err != nil {
			return nil, fmt.Errorf("--redis: %w", err)
		}
	}
	return rate, nil
}

// openStore opens the store that counts the rate.
func (r *paceRate) openStore(origin *url.URL) (storage.Store, error) {
	// Under a prefix of their own, the proxies of one API count only each other when
	// they divide the rate in an outage.
	host := net.JoinHostPort(strings.ToLower(origin.Hostname()), request.Port(origin))
	settings := config.Store{Redis: r.redis, Prefix: redisstore.DefaultPrefix + "pace:" + host + ":"}

	// The store's log and errors speak of a gateway's config.
	store, err := storage.Open(settings, diagnostics.New(io.Discard))
	if err != nil {
		return nil, errors.New(strings.Replace(err.Error(), "store.redis", "--redis", 1))
	}
	return store, nil
}

// reportSharing says whether the rate is shared: now, and at each change until ctx ends.
func reportSharing(ctx context.Context, store storage.Store, progress io.Writer) {
	report := func(state storage.State) {
		now := time.Now().Format(time.TimeOnly)
		if state.Outage == nil {
			fmt.Fprintf(progress, "%s Redis answers, and the rate is shared.\n", now)
			return
		}
		fmt.Fprintf(progress, "%s Redis is unavailable, so this proxy keeps to 1/%d of the rate: %q\n", now, state.Nodes, state.Outage)
	}
	last := store.State()
	report(last)
	go func() {
		ticks := time.Tick(time.Second)
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			if state := store.State(); (state.Outage == nil) != (last.Outage == nil) {
				report(state)
				last = state
			}
		}
	}()
}
