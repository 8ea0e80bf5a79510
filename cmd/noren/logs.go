package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/logread"
	"github.com/noren/noren/internal/tool/replay"
)

const logsHelp = `

Logs of nginx, Apache, Caddy, Traefik, HAProxy, Envoy, IIS, noren and the clouds'
load balancers are recognised, and so is most JSON. They may be gzipped, or wrapped
by Docker, Kubernetes or syslog. Several are merged by time. A - stands for
standard input.`

// logFlags are the flags of the commands that read access logs.
type logFlags struct{ format string }

func (f *logFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.format, "format", "", "an nginx log_format `string`, for logs in a format of your own; for JSON, only the members to be named")
}

// openLogs are the inputs of a replay. Reading them draws a progress bar.
type openLogs struct {
	options replay.Options
	files   []*os.File
	bar     *progressBar
}

// open opens the logs at paths, or standard input if there are none.
func (f *logFlags) open(cmd *cobra.Command, paths []string) (*openLogs, error) {
	logs := &openLogs{bar: newProgressBar(os.Stderr, isTerminal(os.Stderr))}

	// "combined" is nginx's name for a format that is detected without the flag.
	if cmd.Flags().Changed("format") && f.format != "combined" {
		format, err := logread.ParseFormat(f.format)
		if err != nil {
			return nil, fmt.Errorf("--format: %w", err)
		}
		logs.options.Format = format
	}

	if len(paths) == 0 {
		if isTerminal(os.Stdin) {
			return nil, fmt.Errorf("name some logs, as in: %s access.log", cmd.CommandPath())
		}
		paths = []string{"-"}
	}
	for i, path := range paths {
		if path == "-" {
			if slices.Index(paths, "-") == i { // it can be read only once
				logs.addInput("standard input", os.Stdin)
			}
			continue
		}
		file, err := os.Open(path)
		if err != nil {
			logs.closeFiles()
			return nil, fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
		}
		logs.files = append(logs.files, file)
		logs.addInput(path, file)
	}
	return logs, nil
}

func (l *openLogs) addInput(name string, file *os.File) {
	input := logread.Input{Name: name, Reader: l.bar.watch(file)}
	l.options.Inputs = append(l.options.Inputs, input)
}

// close also erases the progress bar, so call it before printing anything.
func (l *openLogs) close() {
	l.bar.clear()
	l.closeFiles()
}

func (l *openLogs) closeFiles() {
	for _, file := range l.files {
		_ = file.Close()
	}
}

func printSkippedLines(cmd *cobra.Command, report *replay.Report) {
	if report.Skipped > 0 {
		cmd.PrintErrf("Skipped %s:\n", config.Plural(report.Skipped, "line"))
	}
	for _, skip := range report.Skips {
		cmd.PrintErrln(" ", skip)
	}
	for _, log := range report.Logs {
		if log.Problem != "" {
			cmd.PrintErrf("%s: %s.\n", log.Name, log.Problem)
		}
	}
}
