package money_test

import (
	"strings"
	"testing"

	"github.com/noren/noren/internal/money"
)

func TestAmountsAreReadAndWrittenExactly(t *testing.T) {
	for text, want := range map[string]string{
		"$500": "$500", "€1.5": "€1.50", "$ .07": "$0.07", "£0.000125": "£0.000125", "¥10k": "¥10,000", "$1_000.25": "$1,000.25", "$0": "$0",
		"$0.0000001": "six decimals", "500": "its sign first", "$1,50": "a point for decimals", "$-1": "its sign first", "$2000M": "the most is",
	} {
		amount, currency, err := money.Parse(text)
		if err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %q, want %s", text, err, want)
		}
		if got := currency.Format(amount); err == nil && got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
