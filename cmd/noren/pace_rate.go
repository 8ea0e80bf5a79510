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
		rate.redis, err = config.ParseRedisURL(redisURL)
		if err != nil {
			return nil, fmt.Errorf("--redis: %w", err)
		}
	}
	return rate, nil
}

// openStore opens the store that counts the rate.
func (r *paceRate) openStore(origin *url.URL) (storage.Store, error) {
	// During an outage, the proxies that share a key prefix divide the rate among
	// them. Each API gets its own prefix, so that other APIs' proxies take no share.
	host := net.JoinHostPort(strings.ToLower(origin.Hostname()), request.Port(origin))
	settings := config.Store{Redis: r.redis, Prefix: redisstore.DefaultPrefix + "pace:" + host + ":"}

	// The store's messages name the settings of a gateway's config. Its log is
	// dropped, and its error is reworded to name the flag.
	store, err := storage.Open(settings, diagnostics.New(io.Discard))
	if err != nil {
		return nil, errors.New(strings.Replace(err.Error(), "store.redis", "--redis", 1))
	}
	return store, nil
}

// reportRedisState prints whether Redis is available: now, and at each change until ctx ends.
func reportRedisState(ctx context.Context, store storage.Store, out io.Writer) {
	reported := store.State()
	printRedisState(out, reported)
	go func() {
		ticks := time.Tick(time.Second)
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			state := store.State()
			wasDown := reported.Outage != nil
			isDown := state.Outage != nil
			if isDown != wasDown {
				printRedisState(out, state)
				reported = state
			}
		}
	}()
}

func printRedisState(out io.Writer, state storage.State) {
	now := time.Now().Format(time.TimeOnly)
	if state.Outage == nil {
		fmt.Fprintf(out, "%s Redis answers, and the rate is shared.\n", now)
		return
	}
	fmt.Fprintf(out, "%s Redis is unavailable, so this proxy keeps to 1/%d of the rate: %q\n", now, state.Nodes, state.Outage)
}
