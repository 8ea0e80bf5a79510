package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/replay"
)

type suggestOptions struct {
	logs           logFlags
	spare          string
	upstream       string
	trustedProxies []string
}

func suggestCommand() *cobra.Command {
	var o suggestOptions
	cmd := &cobra.Command{
		Use:   "suggest LOG...",
		Short: "Print a config fitted to logged traffic",
		Long:  "Print a dry-run config whose limits leave most of the logged callers untouched." + logsHelp,
		Example: `  noren suggest /var/log/nginx/access.log > noren.yaml
  noren suggest --spare 99.9% --upstream http://127.0.0.1:3000 access.log.gz`,
		RunE: o.run,
	}
	o.logs.addTo(cmd)
	cmd.Flags().StringVar(&o.spare, "spare", "99%", "the `share` of addresses to leave untouched")
	cmd.Flags().StringVar(&o.upstream, "upstream", "http://127.0.0.1:9001", "the `URL` of the API, for the config")
	cmd.Flags().StringSliceVar(&o.trustedProxies, "trusted-proxies", nil, "the `addresses` or ranges of proxies whose logged X-Forwarded-For names the caller")
	return cmd
}

func (o *suggestOptions) run(cmd *cobra.Command, paths []string) error {
	spare, err := parseShare(o.spare)
	if err != nil {
		return fmt.Errorf("--spare %q: %w", o.spare, err)
	}
	if _, err := config.ParseUpstream(o.upstream); err != nil {
		return fmt.Errorf("--upstream: %w", err)
	}
	logs, err := o.logs.open(cmd, paths)
	if err != nil {
		return err
	}

	options := replay.SuggestOptions{Upstream: o.upstream, TrustedProxies: o.trustedProxies, Spare: spare}
	suggestion, err := replay.Suggest(cmd.Context(), logs.options, options)
	logs.close()
	if err != nil {
		return err
	}
	printSkippedLines(cmd, suggestion.Report)
	_, err = io.WriteString(cmd.OutOrStdout(), suggestion.Config)
	return err
}

// parseShare reads 99%, 99 or 0.99, and returns a fraction.
func parseShare(text string) (float64, error) {
	digits, hasPercentSign := strings.CutSuffix(strings.TrimSpace(text), "%")
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	inRange := n > 0 && n <= 100           // false for NaN
	ambiguous := n == 1 && !hasPercentSign // 1% or all?
	if err != nil || !inRange || ambiguous {
		return 0, errors.New("write a percentage above 0, such as 99% or 99.9%")
	}
	if hasPercentSign || n > 1 {
		return n / 100, nil
	}
	return n, nil
}
