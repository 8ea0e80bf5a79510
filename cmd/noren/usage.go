package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/observe/admin"
)

const keyHelp = `

KEY is as the access log shows it: an address, a client's name, and so on. For a
header, cookie, query or body key, give the value itself. A key of several parts takes
an argument for each, and a global limit none.

This asks the running gateway, so the config needs an admin listener.`

// keyOptions serve the two commands that act on one key, usage and reset.
type keyOptions struct {
	action       string // the name of the call in the admin API
	confirmation string // printed before the key's usage

	config configFlag
	asJSON bool
	plan   string
}

func usageCommand() *cobra.Command {
	o := keyOptions{action: "usage"}
	cmd := &cobra.Command{
		Use:     "usage LIMIT KEY",
		Short:   "Show how one key stands under a limit",
		Long:    "Show how one key stands under a limit. It spends nothing." + keyHelp,
		Example: "  noren usage monthly acme\n  noren usage --json per-ip 203.0.113.7",
		Args:    requireLimit,
		RunE:    o.run,
	}
	o.addFlags(cmd)
	return cmd
}

func resetCommand() *cobra.Command {
	o := keyOptions{action: "reset", confirmation: "Reset. "}
	cmd := &cobra.Command{
		Use:     "reset LIMIT KEY",
		Short:   "Give one key its whole allowance back, and lift its ban",
		Long:    "Give one key its whole allowance back, and lift its ban." + keyHelp,
		Example: "  noren reset failed-logins 203.0.113.7",
		Args:    requireLimit,
		RunE:    o.run,
	}
	o.addFlags(cmd)
	return cmd
}

func (o *keyOptions) addFlags(cmd *cobra.Command) {
	o.config.addTo(cmd)
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&o.plan, "plan", "", "the `plan` whose numbers to show, if the gateway does not know the key's owner")
}

// requireLimit does not require a key, because a global limit has none.
func requireLimit(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("give a limit and a key, as in: %s per-ip 203.0.113.7", cmd.CommandPath())
	}
	return nil
}

func (o *keyOptions) run(cmd *cobra.Command, args []string) error {
	c, err := o.config.load()
	if err != nil {
		return err
	}
	key := admin.KeyRequest{Limit: args[0], Key: strings.Join(args[1:], " "), Plan: o.plan}
	usage, err := askAdmin(cmd.Context(), c.Admin, o.action, key)
	if err != nil {
		return err
	}
	if o.asJSON {
		return printJSON(cmd.OutOrStdout(), usage)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), o.confirmation+describeUsage(usage))
	return err
}

func describeUsage(s engine.KeyUsage) string {
	who := s.Key
	if s.Plan != "" {
		who += " (plan " + s.Plan + ")"
	}
	if s.Figures == nil {
		return who + " is unlimited under " + s.Name + "."
	}
	amount := func(n int64) string { return strconv.FormatInt(n, 10) }
	if s.Currency != "" {
		amount = s.Currency.Format
	}
	text := fmt.Sprintf("%s has used %s of %s under %s, and has %s left.", who, amount(s.Used), amount(s.Limit), s.Name, amount(s.Remaining))
	if s.Banned {
		text += " It is banned."
	}
	if s.Reset != 0 && (s.Used > 0 || s.Banned) {
		text += " Whole again at " + time.Unix(s.Reset, 0).Format(time.RFC3339) + "."
	}
	return text
}
