package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/tool/importer"
)

const importStatusHelp = `The config goes to stdout, and a report to stderr. The exit status is 1 if a
limit is lost or changed, or if the config would serve in a way that breaks or
exposes something.`

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Print the config that matches another product's limits",
		Long: `Print the config that matches another product's limits.

` + importStatusHelp,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(importAPIMCommand(), importNginxCommand())
	return cmd
}

// printImport prints the translated config, and the report on it.
func printImport(cmd *cobra.Command, result *importer.Result) error {
	if _, err := io.WriteString(cmd.OutOrStdout(), result.String()); err != nil {
		return err
	}
	for _, line := range result.Report() {
		cmd.PrintErrln(line)
	}
	if result.Failed() {
		return errors.New("the config is printed, but settle the above before you use it")
	}
	return nil
}
