package main

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/diagnostics/spool"
	"github.com/noren/noren/internal/server"
	"github.com/noren/noren/internal/tool/paceproxy"
	"github.com/noren/noren/internal/upstream"
)

type paceOptions struct {
	listen           string
	maxWait          string
	retryUnsafe      bool
	credentialHeader string
	rate             string
	redisURL         string
}

func paceCommand() *cobra.Command {
	var o paceOptions
	cmd := &cobra.Command{
		Use:   "pace URL",
		Short: "Keep any program within a remote API's limits",
		Long: `Run a local proxy for one API. Programs that use its address as their base URL
share one budget for each credential and model: it holds requests back before
the API would refuse them, and retries those that it refuses all the same.`,
		Example: `  noren pace https://api.github.com
  noren pace https://api.example.com/v1 --listen 9090 --max-wait 10m --retry-unsafe
  noren pace https://api.example.com --rate 25/s --redis redis://10.0.0.5:6379`,
		Args:              requireOneArg("give the API's base URL, as in: noren pace https://api.example.com"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              o.run,
	}
	cmd.Flags().StringVar(&o.listen, "listen", "127.0.0.1:8090", "the `address` to listen on")
	cmd.Flags().StringVar(&o.maxWait, "max-wait", "60s", "the longest `time` to hold a request before an attempt")
	cmd.Flags().BoolVar(&o.retryUnsafe, "retry-unsafe", false, "after a 429, also resend a POST or PATCH that has no Idempotency-Key")
	cmd.Flags().StringVar(&o.credentialHeader, "credential-header", "", "the `header` that tells callers apart, if it is none of the usual ones")
	cmd.Flags().StringVar(&o.rate, "rate", "", "a `rate` to keep to from the first request on, such as 25/s")
	cmd.Flags().StringVar(&o.redisURL, "redis", "", "the `URL` of a Redis through which several proxies share --rate")
	return cmd
}

func (o *paceOptions) run(cmd *cobra.Command, args []string) error {
	origin, err := config.ParseUpstream(args[0])
	if err != nil {
		return err
	}
	maxWait, err := config.ParseDuration(o.maxWait)
	if err != nil {
		return fmt.Errorf("--max-wait %q: %w", o.maxWait, err)
	}
	address, err := config.ParseListen(o.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	rate, err := parsePaceRate(cmd, o.rate, o.redisURL)
	if err != nil {
		return err
	}
	listener, err := server.Listen(address)
	if err != nil {
		return err
	}
	defer listener.Close()

	options := paceproxy.Options{
		Origin:           origin,
		MaxWait:          maxWait,
		RetryUnsafe:      o.retryUnsafe,
		CredentialHeader: o.credentialHeader,
	}
	return runPaceProxy(cmd, options, rate, listener)
}

const (
	// paceShutdownTimeout is how long requests in progress get to finish at a stop.
	paceShutdownTimeout = 5 * time.Second

	// paceStoreTimeout is short because a rate's counts expire soon. They are not
	// worth a wait for a Redis that is down.
	paceStoreTimeout = time.Second
)

// runPaceProxy serves until a signal stops it. rate is nil if none was given.
func runPaceProxy(cmd *cobra.Command, options paceproxy.Options, rate *paceRate, listener net.Listener) error {
	stop, force := notifyStop(cmd.Context())
	messages := spool.Quiet(cmd.ErrOrStderr())
	defer messages.Close()
	address, _ := listener.Addr().(*net.TCPAddr)
	options.AnyHost = !address.IP.IsLoopback()
	options.Progress = messages

	if rate != nil {
		store, err := rate.openStore(options.Origin)
		if err != nil {
			return err
		}
		defer func() {
			ctx, cancel := context.WithTimeout(force, paceStoreTimeout)
			defer cancel()
			_ = store.Shutdown(ctx)
		}()
		options.Limiter = noren.New(store)
		options.Limit = rate.limit
		if rate.redis != nil {
			reportRedisState(stop, store, messages)
		}
	}

	handler := paceproxy.New(options, paceproxy.NewBase())
	go handler.ManageMemoryLimit(stop)
	proxy := paceproxy.NewServer(handler, paceproxy.MaxConnections)
	failed := make(chan error, 1)
	go func() { failed <- proxy.Serve(listener) }()
	fmt.Fprintf(messages, "Listening on http://%s - use that as the base URL for %s.\n", address, upstream.Origin(options.Origin))

	select {
	case err := <-failed:
		return err
	case <-stop.Done():
	}
	ctx, cancel := context.WithTimeout(force, paceShutdownTimeout)
	defer cancel()
	if err := proxy.Shutdown(ctx); err != nil {
		return proxy.Close()
	}
	return nil
}
