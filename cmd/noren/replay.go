package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/logread"
	"github.com/noren/noren/internal/tool/replay"
)

const logsHelp = `

Logs may be in the common or combined format, JSON lines (of noren, Caddy,
Traefik or nginx) or W3C, plain or gzipped. Several are merged by time. A - stands
for standard input.`

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "replay LOG...", Short: "Show what a config would have done to logged traffic",
		Long: "Show what a config would have done to logged traffic, with dry runs enforced." + logsHelp,
		Example: `  noren replay /var/log/nginx/access.log*
  noren replay -c stricter.yaml --html report.html access.log.gz`,
	}
	file, logs := addConfigFlag(cmd), addLogFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	htmlPath := cmd.Flags().String("html", "", "also write a report with charts to this `file`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := file.load()
		if err != nil {
			return err
		}
		if *htmlPath != "" {
			if err := checkReportPath(*htmlPath); err != nil {
				return err
			}
		}
		var report *replay.Report
		err = logs.read(cmd, args, func(options replay.Options) (_ *replay.Report, err error) {
			options.Peaks = *htmlPath != ""
			report, err = replay.Run(cmd.Context(), c, options)
			return report, err
		})
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(cmd.OutOrStdout(), report)
		} else {
			err = report.Print(cmd.OutOrStdout())
		}
		if err != nil || *htmlPath == "" {
			return err
		}
		var page bytes.Buffer
		if err := report.WriteHTML(&page); err != nil {
			return err
		}
		return os.WriteFile(*htmlPath, page.Bytes(), 0o644)
	}
	return cmd
}

// checkReportPath refuses to overwrite any file but an earlier report. In
// "--html access.log*", the shell puts a log where the report's name was forgotten.
func checkReportPath(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("--html: %w", err)
	case info.IsDir():
		return fmt.Errorf("--html names the folder %s; name a file", path)
	case !info.Mode().IsRegular(), isStdout(info):
		return nil // a pipe or a device has nothing to lose
	case info.Size() == 0 && filepath.Ext(path) == ".html":
		return nil // as from mktemp; any other empty file may be a log that was just rotated
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	defer file.Close()
	if !replay.IsHTMLReport(file) {
		return fmt.Errorf("--html would overwrite %s, which is no report of noren's; name another file", path)
	}
	return nil
}

func isStdout(file fs.FileInfo) bool {
	stdout, err := os.Stdout.Stat()
	return err == nil && os.SameFile(file, stdout)
}

func suggestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "suggest LOG...", Short: "Print a config fitted to logged traffic",
		Long: "Print a dry-run config whose limits leave most of the logged callers untouched." + logsHelp,
		Example: `  noren suggest /var/log/nginx/access.log > noren.yaml
  noren suggest --spare 99.9% --upstream http://127.0.0.1:3000 access.log.gz`,
	}
	logs := addLogFlags(cmd)
	spareText := cmd.Flags().String("spare", "99%", "the `share` of addresses to leave untouched")
	upstream := cmd.Flags().String("upstream", "http://127.0.0.1:9001", "the `URL` of the API, for the config")
	proxies := cmd.Flags().StringSlice("trusted-proxies", nil, "the `addresses` or ranges of proxies whose logged X-Forwarded-For names the caller")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spare, err := parseShare(*spareText)
		if err != nil {
			return fmt.Errorf("--spare %q: %w", *spareText, err)
		}
		if _, err := config.ParseUpstream(*upstream); err != nil {
			return fmt.Errorf("--upstream: %w", err)
		}
		brief := replay.Brief{Upstream: *upstream, TrustedProxies: *proxies, Spare: spare}
		var suggestion *replay.Suggestion
		err = logs.read(cmd, args, func(options replay.Options) (_ *replay.Report, err error) {
			if suggestion, err = replay.Suggest(cmd.Context(), options, brief); err != nil {
				return nil, err
			}
			return suggestion.Report, nil
		})
		if err == nil {
			_, err = io.WriteString(cmd.OutOrStdout(), suggestion.Config)
		}
		return err
	}
	return cmd
}

// parseShare reads 99%, 99 or 0.99.
func parseShare(text string) (float64, error) {
	digits, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if err != nil || !(n > 0 && n <= 100) || n == 1 && !percent {
		return 0, errors.New("write a percentage above 0, such as 99% or 99.9%")
	}
	if percent || n > 1 {
		n /= 100
	}
	return n, nil
}

type logFlags struct{ format string }

func addLogFlags(cmd *cobra.Command) *logFlags {
	flags := &logFlags{}
	cmd.Flags().StringVar(&flags.format, "format", "", "an nginx log_format `string`, for logs in a format of your own")
	return flags
}

// read opens the logs for use, shows its progress, and then what it has skipped.
func (f *logFlags) read(cmd *cobra.Command, paths []string, use func(replay.Options) (*replay.Report, error)) (err error) {
	var options replay.Options
	if cmd.Flags().Changed("format") && f.format != "combined" { // nginx's name for a format that is recognised anyway
		if options.Format, err = logread.ParseFormat(f.format); err != nil {
			return fmt.Errorf("--format: %w", err)
		}
	}
	if len(paths) == 0 && isTerminal(os.Stdin) {
		return fmt.Errorf("name some logs, as in: %s access.log", cmd.CommandPath())
	} else if len(paths) == 0 {
		paths = []string{"-"}
	}
	bar := newProgress(os.Stderr, isTerminal(os.Stderr))
	for _, path := range paths {
		file, name := os.Stdin, "standard input"
		if path != "-" {
			if file, err = os.Open(path); err != nil {
				return fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
			}
			defer file.Close()
			name = path
		}
		options.Inputs = append(options.Inputs, logread.Input{Name: name, Reader: bar.watch(file)})
	}

	report, err := use(options)
	if bar.clear(); err != nil {
		return err
	}
	if report.Skipped > 0 {
		cmd.PrintErrf("Skipped %s:\n", config.Plural(report.Skipped, "line"))
	}
	for _, skip := range report.Skips {
		cmd.PrintErrln(" ", skip)
	}
	return nil
}
