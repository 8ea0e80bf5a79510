package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/importer"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Print the config that matches another product's limits",
		Long: `Print the config that matches another product's limits.

What cannot be translated exactly is listed with its file and line, and the exit
status is then 1.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(importAPIMCommand(), importNginxCommand())
	return cmd
}

// printImport prints the translated config. If something could not be translated,
// it lists that too and returns an error.
func printImport(cmd *cobra.Command, result importer.Result) error {
	if _, err := io.WriteString(cmd.OutOrStdout(), result.String()); err != nil {
		return err
	}
	if len(result.Gaps) == 0 {
		return nil
	}
	for _, gap := range result.Gaps {
		cmd.PrintErrln(gap)
	}
	return fmt.Errorf("%s could not be translated", config.Plural(int64(len(result.Gaps)), "thing"))
}
