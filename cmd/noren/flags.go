package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// requireOneArg returns a check that fails with message unless there is exactly one argument.
func requireOneArg(message string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return errors.New(message)
		}
		return nil
	}
}

// refuseEmpty returns a check that the named flags have values if they are given. An empty
// one is most likely a script's unset variable, and must not pass for the default.
func refuseEmpty(names ...string) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		for _, name := range names {
			flag := cmd.Flag(name)
			if flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
				return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
			}
		}
		return nil
	}
}
