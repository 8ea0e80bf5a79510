package main

import (
	"errors"
	"fmt"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/observe/admin"
)

const keyHelp = `

KEY is as the access log shows it: an address, a client's name, and so on. For a
header, cookie, query or body key, give the value itself. A key of several parts takes
an argument for each, and a global limit none.` + adminHelp

// keyOptions serve the commands that act on one key.
type keyOptions struct {
	admin  adminFlags
	asJSON bool
	plan   string
}

func usageCommand() *cobra.Command {
	var o keyOptions
	cmd := &cobra.Command{
		Use:     "usage LIMIT KEY",
		Short:   "Show how one key stands under a limit",
		Long:    "Show how one key stands under a limit. It spends nothing." + keyHelp,
		Example: "  noren usage monthly acme\n  noren usage --json per-ip 203.0.113.7",
		Args:    requireLimit,
		RunE: func(cmd *cobra.Command, args []string) error {
			answer, err := postAdmin[admin.KeyAnswer](cmd.Context(), &o.admin, "usage", o.request(args))
			if err != nil {
				return err
			}
			return o.print(cmd, "", answer)
		},
	}
	o.addFlags(cmd)
	return cmd
}

func resetCommand() *cobra.Command {
	var o keyOptions
	cmd := &cobra.Command{
		Use:     "reset LIMIT KEY",
		Short:   "Give one key its whole allowance back, and lift its ban",
		Long:    "Give one key its whole allowance back, and lift its ban. What it has used stays in\nthe report, where the reset shows as granted." + keyHelp,
		Example: "  noren reset failed-logins 203.0.113.7",
		Args:    requireLimit,
		RunE: func(cmd *cobra.Command, args []string) error {
			answer, err := postAdmin[admin.KeyAnswer](cmd.Context(), &o.admin, "reset", o.request(args))
			switch {
			case err != nil:
				return err
			case *answer.Changed:
				return o.print(cmd, "Reset. ", answer)
			default:
				return o.print(cmd, "Nothing to reset. ", answer)
			}
		},
	}
	o.addFlags(cmd)
	return cmd
}

func grantCommand() *cobra.Command {
	var o keyOptions
	var id string
	cmd := &cobra.Command{
		Use:     "grant LIMIT KEY AMOUNT",
		Short:   "Give one key more of a quota, for this period only",
		Long:    "Give one key more of a quota, for this period only. AMOUNT is in the limit's own\nunit, such as 5000, 10GB or '$20'." + keyHelp,
		Example: "  noren grant monthly acme 5000\n  noren grant transfer acme 10GB --id order-1042",
		Args: func(_ *cobra.Command, args []string) error {
			lacksAmount := len(args) == 2 && !startsLikeAmount(args[1]) // a global limit takes no key
			if len(args) < 2 || lacksAmount {
				return errors.New("give a limit, a key and an amount, as in: noren grant monthly acme 5000")
			}
			return nil
		},
		PreRunE: refuseEmpty("id", "plan"),
		RunE: func(cmd *cobra.Command, args []string) error {
			last := len(args) - 1
			request := admin.GrantRequest{KeyRequest: o.request(args[:last]), Amount: identity.Scalar(args[last]), ID: identity.Scalar(id)}
			answer, err := postAdmin[admin.KeyAnswer](cmd.Context(), &o.admin, "grant", request)
			switch {
			case err != nil:
				return err
			case *answer.Changed:
				return o.print(cmd, "Granted. ", answer)
			default:
				return o.print(cmd, "Nothing was added, because that ID has been granted before. ", answer)
			}
		},
	}
	o.addFlags(cmd)
	cmd.Flags().StringVar(&id, "id", "", "an `ID`, such as an order's, that grants only once however often it is sent")
	return cmd
}

// startsLikeAmount is true of 5000, 10GB and $20.
func startsLikeAmount(text string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	return unicode.IsDigit(first) || unicode.Is(unicode.Sc, first)
}

func (o *keyOptions) addFlags(cmd *cobra.Command) {
	o.admin.addTo(cmd)
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&o.plan, "plan", "", "the `plan` whose numbers apply, if no gateway knows the key's owner")
}

// requireLimit does not require a key, because a global limit has none.
func requireLimit(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("give a limit and a key, as in: %s per-ip 203.0.113.7", cmd.CommandPath())
	}
	return nil
}

func (o *keyOptions) request(args []string) admin.KeyRequest {
	return admin.KeyRequest{Limit: args[0], Parts: args[1:], Plan: o.plan}
}

func (o *keyOptions) print(cmd *cobra.Command, outcome string, answer admin.KeyAnswer) error {
	if o.asJSON {
		return printJSON(cmd.OutOrStdout(), answer)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), outcome+describeUsage(answer.KeyUsage))
	return err
}
