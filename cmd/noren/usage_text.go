package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/rule"
)

func describeUsage(u engine.KeyUsage) string {
	who := u.Key
	if u.Plan != "" {
		who += " (plan " + u.Plan + ")"
	}
	if u.Figures == nil {
		return who + " is unlimited under " + u.Name + "."
	}
	amount := func(n int64) string { return describeAmount(&u, n) }
	sentences := []string{fmt.Sprintf("%s has used %s of %s under %s, and has %s left.", who, amount(u.Used), amount(u.Limit), u.Name, amount(u.Remaining))}
	addIf := func(applies bool, sentence string) {
		if applies {
			sentences = append(sentences, sentence)
		}
	}

	addIf(u.Granted > 0, "That includes "+amount(u.Granted)+" granted.")
	switch {
	case u.Overage == nil:
	case u.Overage.Remaining == nil:
		sentences = append(sentences, "It may go on beyond that, as overage.")
	default:
		sentences = append(sentences, "It may use "+amount(*u.Overage.Remaining)+" more as overage.")
	}
	addIf(u.Banned && !u.DryRun, "It is banned.")
	addIf(u.Banned && u.DryRun, "It would be banned.")
	addIf(u.Reset != 0 && (u.Used > 0 || u.Banned), "Resets fully at "+time.Unix(u.Reset, 0).Format(time.RFC3339)+".")
	addIf(u.DryRun, "The limit is a dry run, and refuses nothing.")
	addIf(u.PlanUnknown, "Its plan is not known, so these are the limit's own numbers; see --plan.")
	addIf(u.Local, "This is one gateway's count, and each has its own.")
	return strings.Join(sentences, " ")
}

func describeAmount(u *engine.KeyUsage, n int64) string {
	switch {
	case u.Currency != "":
		return u.Currency.Format(n)
	case u.Kind == rule.Bandwidth:
		return strconv.FormatInt(n, 10) + " bytes"
	default:
		return strconv.FormatInt(n, 10)
	}
}
