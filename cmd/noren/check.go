package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

type checkOptions struct {
	config   configFlag
	markdown bool
}

func checkCommand() *cobra.Command {
	var o checkOptions
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Validate a config and say it back in plain words",
		Long:  "Validate a config and say each limit back in plain words.\nIf it is invalid, list every problem with its line and exit with status 1.",
		Example: `  noren check
  noren check -c examples/three-layers.yaml
  noren check --markdown > limits.md`,
		Args: o.config.checkArgs,
		RunE: o.run,
	}
	o.config.addTo(cmd)
	cmd.Flags().BoolVar(&o.markdown, "markdown", false, "print a table of plans and limits, to publish to callers")
	return cmd
}

func (o *checkOptions) run(cmd *cobra.Command, _ []string) error {
	c, err := o.config.load()
	if err != nil {
		return err
	}
	report := "The config is valid.\n" + c.Describe()
	if o.markdown {
		report = c.Markdown()
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), report)
	return err
}
