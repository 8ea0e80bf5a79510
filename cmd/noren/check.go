package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Validate a config and say it back in plain words",
		Long:  "Validate a config and say each limit back in plain words.\nIf it is invalid, list every problem with its line and exit with status 1.",
		Example: `  noren check
  noren check -c examples/three-layers.yaml
  noren check --markdown > limits.md`,
	}
	file := addConfigFlag(cmd)
	markdown := cmd.Flags().Bool("markdown", false, "print a table of plans and limits, to publish to callers")
	cmd.Args = file.validArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := file.load()
		if err != nil {
			return err
		}
		report := "The config is valid.\n" + c.Describe()
		if *markdown {
			report = c.Markdown()
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), report)
		return err
	}
	return cmd
}
