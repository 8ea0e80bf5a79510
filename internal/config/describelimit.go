package config

import (
	"strings"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
)

// Summarize says whom a rule counts, and what its own limit allows.
func Summarize(r *rule.Rule) string { return r.Key.Describe() + ": " + Allows(r, r.Limit) }

// Allows says what one of a rule's limits allows. Nil is unlimited.
func Allows(r *rule.Rule, limit *rule.Limit) string {
	text := describeLimit(r, limit)
	if limit == nil || limit.Rate <= 0 || limit.Overage.IsAllowed() {
		return text
	}
	largestCost := r.Resolve(limit).Burst + limit.Queue
	if r.Cost.Amount > largestCost {
		return text + ", which is less than a request counts as, so none passes"
	}
	if r.Kind == rule.Rate {
		algorithm := limit.Resolved().Algorithm.String()
		text += " (" + strings.ReplaceAll(algorithm, "_", " ") + ")"
	}
	return text
}

func describeLimit(r *rule.Rule, limit *rule.Limit) string {
	if limit == nil {
		return "unlimited"
	}
	resolved := r.Resolve(limit)
	amount := Plural(resolved.Rate, "request")
	window := strings.TrimPrefix(describeDuration(resolved.Per), "1 ")
	switch {
	case r.Kind == rule.Bandwidth:
		amount = describeSize(resolved.Rate)
	case r.Currency != "":
		amount = r.Currency.Format(resolved.Rate)
	case r.Cost.Tokens:
		amount = Plural(resolved.Rate, "token")
	case r.Cost.Amount != 1 || r.Cost.FromResponse():
		amount = Plural(resolved.Rate, "unit")
	}
	switch {
	case limit.Overage.IsAllowed():
		return amount + " " + describePeriod(resolved.Period) + ", then " + describeOverage(r, limit.Overage)
	case resolved.Rate == 0:
		return "no requests at all"
	case resolved.Algorithm == noren.Concurrency:
		return amount + " at a time"
	case resolved.Algorithm == noren.Quota:
		return amount + " " + describePeriod(resolved.Period)
	case resolved.Algorithm == noren.SlidingWindow:
		return amount + " in any " + window
	case resolved.Algorithm == noren.FixedWindow:
		return amount + " every " + window + " by the clock"
	case resolved.Algorithm == noren.TokenBucket:
		return english.Sprintf("%s every %s, up to %s at once", amount, window, r.Currency.Format(resolved.Burst))
	default:
		return english.Sprintf("%s every %s; %s at once, and %s more may wait", amount, window, r.Currency.Format(resolved.Burst), r.Currency.Format(resolved.Queue))
	}
}

func describeOverage(r *rule.Rule, overage rule.Overage) string {
	switch {
	case overage.Unlimited:
		return "overage"
	case overage.Percent > 0:
		return english.Sprintf("up to %d%% overage", overage.Percent)
	default:
		return "up to " + DescribeQuantity(r, overage.Amount) + " overage"
	}
}

// DescribeQuantity writes an amount exactly, with the rule's unit if that is bytes or money.
func DescribeQuantity(r *rule.Rule, amount int64) string {
	if r.Kind == rule.Bandwidth && amount != 0 {
		return describeSize(amount)
	}
	return r.Currency.Format(amount)
}

func describePeriod(p *noren.Period) string {
	var length string
	switch {
	case p.IsLifetime():
		return "in all"
	case p.Months == 12:
		length = "year"
	case p.Months > 0:
		length = Plural(int64(p.Months), "month")
	case p.Days > 0 && p.Days%7 == 0:
		length = Plural(int64(p.Days/7), "week")
	case p.Days > 0:
		length = Plural(int64(p.Days), "day")
	default:
		length = describeDuration(p.Every)
	}
	return "each " + strings.TrimPrefix(length, "1 ")
}

// sizeUnits are tried in order, and the first that divides a size is used.
var sizeUnits = []struct {
	size int64
	name string
}{
	{size: 1e12, name: "TB"}, {size: 1 << 40, name: "TiB"},
	{size: 1e9, name: "GB"}, {size: 1 << 30, name: "GiB"},
	{size: 1e6, name: "MB"}, {size: 1 << 20, name: "MiB"},
	{size: 1e3, name: "KB"}, {size: 1 << 10, name: "KiB"},
}

func describeSize(bytes int64) string {
	for _, unit := range sizeUnits {
		if bytes%unit.size == 0 {
			return english.Sprintf("%d %s", bytes/unit.size, unit.name)
		}
	}
	return Plural(bytes, "byte")
}

// timeUnits are in falling order, so that the largest one that fits is found first.
var timeUnits = []struct {
	length time.Duration
	name   string
}{
	{length: day, name: "day"},
	{length: time.Hour, name: "hour"},
	{length: time.Minute, name: "minute"},
	{length: time.Second, name: "second"},
}

func describeDuration(d time.Duration) string {
	for _, unit := range timeUnits {
		if d%unit.length == 0 {
			return Plural(int64(d/unit.length), unit.name)
		}
	}
	return d.String()
}
