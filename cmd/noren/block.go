package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/block"
	"github.com/noren/noren/internal/observe/admin"
)

const targetHelp = `

An ip may be a range, such as 203.0.113.0/24. A key is kept only as its digest;
write - for it to be read from standard input, and so stay out of the shell's history.` + adminHelp

// maxTypedKeyBytes is more than any request's header can hold.
const maxTypedKeyBytes = 64 << 10

type blockOptions struct {
	admin  adminFlags
	asJSON bool
	length string
}

func blockCommand() *cobra.Command {
	var o blockOptions
	cmd := &cobra.Command{
		Use:     "block ip|client|user|key VALUE",
		Short:   "Answer 403 to an address, a client, a user or a key",
		Long:    "Answer 403 to an address, a client, a user or a key, on every gateway." + targetHelp,
		Example: "  noren block ip 203.0.113.0/24 --for 24h\n  noren block key - < leaked-key.txt",
		Args:    requireTarget,
		PreRunE: refuseEmpty("for"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return o.run(cmd, args, func(b block.Block) string { return "Blocked " + describeBlock(b) + "." })
		},
	}
	o.addFlags(cmd)
	cmd.Flags().StringVar(&o.length, "for", "", "a length of `time`, such as 24h; by default it lasts until unblock")
	return cmd
}

func unblockCommand() *cobra.Command {
	var o blockOptions
	cmd := &cobra.Command{
		Use:     "unblock ip|client|user|key VALUE",
		Short:   "End a block",
		Long:    "End a block." + targetHelp,
		Example: "  noren unblock client acme",
		Args:    requireTarget,
		RunE: func(cmd *cobra.Command, args []string) error {
			return o.run(cmd, args, func(b block.Block) string { return "Unblocked " + b.String() + "." })
		},
	}
	o.addFlags(cmd)
	return cmd
}

func blocksCommand() *cobra.Command {
	var o blockOptions
	cmd := &cobra.Command{
		Use:     "blocks",
		Short:   "List what is blocked",
		Long:    "List what is blocked." + adminHelp,
		Example: "  noren blocks --admin http://127.0.0.1:8081",
		Args:    cobra.NoArgs,
		RunE:    o.list,
	}
	o.addFlags(cmd)
	return cmd
}

func (o *blockOptions) addFlags(cmd *cobra.Command) {
	o.admin.addTo(cmd)
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print JSON")
}

func requireTarget(cmd *cobra.Command, args []string) error {
	if len(args) != 2 {
		return fmt.Errorf("give ip, client, user or key, and then its value, as in: %s ip 203.0.113.7", cmd.CommandPath())
	}
	return nil
}

// run posts to the admin API's action that is named like the command: block or unblock.
func (o *blockOptions) run(cmd *cobra.Command, args []string, describe func(block.Block) string) error {
	request := admin.BlockRequest{Kind: block.Kind(args[0]), Value: args[1], For: o.length}
	if request.Value == "-" {
		typed, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxTypedKeyBytes))
		if err != nil {
			return err
		}
		request.Value = strings.TrimPrefix(string(typed), "\ufeff")
		if strings.TrimSpace(request.Value) == "" {
			return errors.New("standard input is empty; - reads the value from there")
		}
	}
	answer, err := postAdmin[admin.BlockAnswer](cmd.Context(), &o.admin, cmd.Name(), request)
	if err != nil {
		return err
	}
	if o.asJSON {
		return printJSON(cmd.OutOrStdout(), answer)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.TrimSpace(describe(answer.Block)+" "+answer.Note))
	return err
}

func (o *blockOptions) list(cmd *cobra.Command, _ []string) error {
	blocks, err := getAdmin[[]block.Block](cmd.Context(), &o.admin, "blocks", nil)
	if err != nil {
		return err
	}
	if o.asJSON {
		return printJSON(cmd.OutOrStdout(), blocks)
	}
	var text strings.Builder
	for _, b := range blocks {
		text.WriteString(describeBlock(b) + "\n")
	}
	if len(blocks) == 0 {
		text.WriteString("Nothing is blocked.\n")
	}
	_, err = io.WriteString(cmd.OutOrStdout(), text.String())
	return err
}

func describeBlock(b block.Block) string {
	if b.Until.IsZero() {
		return b.String()
	}
	return b.String() + " until " + b.Until.Format(time.RFC3339)
}
