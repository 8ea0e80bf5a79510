// Command noren is a rate-limiting gateway for HTTP APIs.
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
)

func main() {
	// net/http logs the stray bytes that an upstream sends, and they may hold a cookie.
	log.SetOutput(io.Discard)

	err := rootCommand().Execute()
	if err == nil {
		return
	}
	if invalid, ok := errors.AsType[*config.Invalid](err); ok {
		fmt.Fprintln(os.Stderr, invalid)
	} else {
		fmt.Fprintln(os.Stderr, "noren:", err)
	}
	os.Exit(1)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "noren",
		Short: "A rate limiter for HTTP APIs",
		Long:  "noren stands in front of an HTTP API, decides who gets in, and tells the others exactly when to return.\nIt also keeps your own programs within other people's limits.",
		Example: `  noren demo
  noren serve --upstream http://127.0.0.1:9001 --rate 100/1m
  noren check -c noren.yaml
  noren pace https://api.github.com`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("noren {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		serveCommand(),
		checkCommand(),
		schemaCommand(),
		explainCommand(),
		replayCommand(),
		suggestCommand(),
		usageCommand(),
		resetCommand(),
		grantCommand(),
		reportCommand(),
		blockCommand(),
		unblockCommand(),
		blocksCommand(),
		importCommand(),
		paceCommand(),
		demoCommand(),
		versionCommand(),
	)
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.HasSubCommands() && !cmd.Runnable() {
			cmd.Args = cobra.ArbitraryArgs
			cmd.RunE = helpOrUnknown
		}
	}
	return root
}

// helpOrUnknown runs a command that only groups others. Left to itself, cobra would
// print the help and succeed whatever follows.
func helpOrUnknown(group *cobra.Command, args []string) error {
	if len(args) == 0 {
		return group.Help()
	}
	var names []string
	for _, cmd := range group.Commands() {
		names = append(names, cmd.Name())
	}
	return fmt.Errorf("%s does not know %q; use one of %s", group.CommandPath(), args[0], strings.Join(names, ", "))
}
