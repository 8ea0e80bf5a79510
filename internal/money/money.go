// Package money reads and writes amounts such as $1.25, which are counted in millionths.
package money

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/noren/noren"
)

// Unit is how many are counted for one dollar, euro or the like.
const Unit = 1_000_000

// A Currency is a sign such as "$" or "€". The empty one means that an amount is no money.
type Currency string

// CurrencyOf returns the sign that text begins with, if any.
func CurrencyOf(text string) Currency {
	sign, size := utf8.DecodeRuneInString(text)
	if !unicode.Is(unicode.Sc, sign) {
		return ""
	}
	return Currency(text[:size])
}

var amountSyntax = regexp.MustCompile(`^\s*(\d+(?:_\d{3})*(?:\.\d+)?|\.\d+)\s*([kKM]?)$`)

// Parse reads an amount such as $500, $0.02 or $10k.
func Parse(text string) (millionths int64, currency Currency, err error) {
	currency = CurrencyOf(text)
	parts := amountSyntax.FindStringSubmatch(text[len(currency):])
	if currency == "" || parts == nil {
		return 0, "", errors.New("write money with its sign first and a point for decimals, such as $500 or $0.02")
	}
	scale := int64(Unit)
	switch parts[2] {
	case "k", "K":
		scale *= 1000
	case "M":
		scale *= 1_000_000
	}
	amount, _ := new(big.Rat).SetString(strings.ReplaceAll(parts[1], "_", ""))
	amount.Mul(amount, big.NewRat(scale, 1))
	if !amount.IsInt() {
		return 0, "", errors.New("money is counted in millionths, so write at most six decimals")
	}
	if amount.Num().Cmp(big.NewInt(noren.MaxAmount)) > 0 {
		return 0, "", errors.New("the most is " + currency.Format(noren.MaxAmount))
	}
	return amount.Num().Int64(), currency, nil
}

var english = message.NewPrinter(language.English)

// Format writes an amount exactly: $500, $1.50 or $0.000125. Without a currency, it
// writes the plain number.
func (c Currency) Format(millionths int64) string {
	if c == "" {
		return english.Sprint(millionths)
	}
	whole := string(c) + english.Sprint(millionths/Unit)
	fraction := millionths % Unit
	if fraction == 0 {
		return whole
	}
	digits := fmt.Sprintf("%06d", fraction)
	return whole + "." + digits[:2] + strings.TrimRight(digits[2:], "0")
}
