package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
)

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print a JSON Schema of the config, for editors",
		Long: `Print a JSON Schema of the config, with which an editor completes and checks it.
Save it beside noren.yaml, and make this the config's first line:

  # yaml-language-server: $schema=noren.schema.json`,
		Example: "  noren schema > noren.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			schema, err := config.JSONSchema()
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", schema)
			return err
		},
	}
}
