package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/diagnostics/spool"
	"github.com/noren/noren/internal/server"
	"github.com/noren/noren/internal/tool/paceproxy"
)

func paceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pace URL",
		Short: "Keep any program within a remote API's limits",
		Long: `Run a local proxy for one API. Programs that use its address as their base URL
share one budget for each credential and model: it holds requests back before
the API would refuse them, and retries those that it refuses all the same.`,
		Example: `  noren pace https://api.github.com
  noren pace https://api.example.com/v1 --listen 9090 --max-wait 10m --retry-unsafe
  noren pace https://api.example.com --rate 25/s --redis redis://10.0.0.5:6379`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give the API's base URL, as in: noren pace https://api.example.com")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	listen := cmd.Flags().String("listen", "127.0.0.1:8090", "the `address` to listen on")
	maxWait := cmd.Flags().String("max-wait", "60s", "the longest `time` to hold a request before an attempt")
	retryUnsafe := cmd.Flags().Bool("retry-unsafe", false, "after a 429, also resend a POST or PATCH that has no Idempotency-Key")
	credential := cmd.Flags().String("credential-header", "", "the `header` that tells callers apart, if it is none of the usual ones")
	rateText := cmd.Flags().String("rate", "", "a `rate` to keep to from the first request on, such as 25/s")
	redisURL := cmd.Flags().String("redis", "", "the `URL` of a Redis through which several proxies share --rate")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		options := paceproxy.Options{RetryUnsafe: *retryUnsafe, CredentialHeader: *credential}
		if options.Origin, err = config.ParseUpstream(args[0]); err != nil {
			return err
		}
		if options.MaxWait, err = config.ParseDuration(*maxWait); err != nil {
			return fmt.Errorf("--max-wait %q: %w", *maxWait, err)
		}
		if *listen, err = config.ParseListen(*listen); err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		rate, err := parsePaceRate(cmd, *rateText, *redisURL)
		if err != nil {
			return err
		}
		listener, err := server.Listen(*listen)
		if err != nil {
			return err
		}
		defer listener.Close()
		return runPace(cmd, options, rate, listener)
	}
	return cmd
}

func runPace(cmd *cobra.Command, options paceproxy.Options, rate *paceRate, listener net.Listener) error {
	ctx, patience := untilSignal(cmd)
	progress := spool.Quiet(cmd.ErrOrStderr())
	defer progress.Close()
	address, _ := listener.Addr().(*net.TCPAddr)
	options.AnyHost, options.Progress = !address.IP.IsLoopback(), progress

	if rate != nil {
		store, err := rate.openStore(options.Origin)
		if err != nil {
			return err
		}
		// A rate is soon over, so nothing is worth waiting for a Redis that is down.
		defer func() {
			grace, cancel := context.WithTimeout(patience, time.Second)
			defer cancel()
			_ = store.Shutdown(grace)
		}()
		options.Limiter, options.Limit = noren.New(store), rate.limit
		if rate.redis != nil {
			reportSharing(ctx, store, progress)
		}
	}

	handler := paceproxy.New(options, paceproxy.NewBase())
	go handler.LimitGarbage(ctx)
	proxy := paceproxy.NewServer(handler, paceproxy.MaxConnections)
	failed := make(chan error, 1)
	go func() { failed <- proxy.Serve(listener) }()
	fmt.Fprintf(progress, "Listening on http://%s - use that as the base URL for %s.\n", address, config.Origin(options.Origin))

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(patience, 5*time.Second)
	defer cancel()
	if proxy.Shutdown(grace) != nil {
		return proxy.Close()
	}
	return nil
}
