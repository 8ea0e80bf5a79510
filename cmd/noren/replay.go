package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/tool/replay"
)

type replayOptions struct {
	config   configFlag
	logs     logFlags
	asJSON   bool
	htmlPath string
}

func replayCommand() *cobra.Command {
	var o replayOptions
	cmd := &cobra.Command{
		Use:   "replay LOG...",
		Short: "Show what a config would have done to logged traffic",
		Long:  "Show what a config would have done to logged traffic, with dry runs enforced." + logsHelp,
		Example: `  noren replay /var/log/nginx/access.log*
  noren replay -c stricter.yaml --html report.html access.log.gz`,
		RunE: o.run,
	}
	o.config.addTo(cmd)
	o.logs.addTo(cmd)
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&o.htmlPath, "html", "", "also write a report with charts to this `file`")
	return cmd
}

func (o *replayOptions) run(cmd *cobra.Command, paths []string) error {
	c, err := o.config.load()
	if err != nil {
		return err
	}
	wantsHTML := o.htmlPath != ""
	if wantsHTML {
		if err := checkReportPath(o.htmlPath); err != nil {
			return err
		}
	}
	logs, err := o.logs.open(cmd, paths)
	if err != nil {
		return err
	}

	report, err := replay.Run(cmd.Context(), c, logs.options)
	logs.close()
	if err != nil {
		return err
	}
	printSkippedLines(cmd, report)
	if err := o.print(cmd.OutOrStdout(), report); err != nil {
		return err
	}
	if wantsHTML {
		return writeHTMLReport(o.htmlPath, report)
	}
	return nil
}

func (o *replayOptions) print(out io.Writer, report *replay.Report) error {
	if o.asJSON {
		return printJSON(out, report)
	}
	return report.Print(out)
}

func writeHTMLReport(path string, report *replay.Report) error {
	var page bytes.Buffer
	if err := report.WriteHTML(&page); err != nil {
		return err
	}
	return os.WriteFile(path, page.Bytes(), 0o644)
}

// checkReportPath refuses to overwrite any file but an earlier report. If the user
// forgets the report's name in "--html access.log*", the shell fills in a log's.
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
