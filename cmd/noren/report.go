package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/observe/admin"
	"github.com/noren/noren/internal/report"
)

type reportOptions struct {
	admin         adminFlags
	period        string
	currency      string
	asCSV, asJSON bool
}

func reportCommand() *cobra.Command {
	var o reportOptions
	cmd := &cobra.Command{
		Use:   "report LIMIT",
		Short: "List what each key has used of a quota, to bill from",
		Long: `List what each key has used of a quota or a bandwidth limit, to bill from.
A limit that has been renamed or removed is still listed under its old name.

By default each key's running period is listed. With --period, it is:
  last                   the one before that
  2026-11                each one that starts in that month
  2026-11-30             the one of that day
  2026-11-30T09:00:00Z   the one at that instant` + adminHelp,
		Example: "  noren report monthly\n  noren report monthly --period last --csv > invoices.csv",
		Args:    requireOneArg("give one limit, as in: noren report monthly"),
		PreRunE: refuseEmpty("period"),
		RunE:    o.run,
	}
	o.admin.addTo(cmd)
	cmd.Flags().StringVar(&o.period, "period", "", "last, a month, a `date` or an instant")
	cmd.Flags().StringVar(&o.currency, "currency", "", "the `sign` of a former limit's money, if the config no longer has it")
	cmd.Flags().BoolVar(&o.asCSV, "csv", false, "print CSV")
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	return cmd
}

func (o *reportOptions) run(cmd *cobra.Command, args []string) error {
	query := url.Values{"limit": args, "period": {o.period}, "currency": {o.currency}}
	if o.asCSV {
		query.Set("format", "csv")
	}
	body, header, err := o.admin.fetch(cmd.Context(), adminCall{method: http.MethodGet, action: "report", query: query})
	if err != nil {
		return err
	}
	if o.period != "" && header.Get(admin.NotFinalHeader) != "0" {
		cmd.PrintErrln("Some rows are not final: their period is running, or calls in it are still open.")
	}
	out := cmd.OutOrStdout()
	if o.asCSV {
		_, err := out.Write(body)
		return err
	}

	var lines []report.Line
	if err := json.Unmarshal(body, &lines); err != nil {
		return err
	}
	switch {
	case o.asJSON:
		return printJSON(out, lines)
	case len(lines) == 0:
		_, err := fmt.Fprintln(out, "No key has used "+args[0]+" in that period.")
		return err
	default:
		return printReport(out, lines)
	}
}

func printReport(out io.Writer, lines []report.Line) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(report.Columns, "\t"))
	for _, l := range lines {
		amount := l.Currency.Format
		limit := "unlimited"
		if l.Limit != nil {
			limit = amount(*l.Limit)
		}
		fmt.Fprintln(table, strings.Join([]string{
			l.Key, cmp.Or(l.Plan, "-"), cmp.Or(report.FormatTime(l.Start), "-"), cmp.Or(report.FormatTime(l.End), "-"), limit,
			amount(l.Granted), amount(l.Used), amount(l.Overage), amount(l.Unsettled), strconv.FormatBool(l.Final),
		}, "\t"))
	}
	return table.Flush()
}
