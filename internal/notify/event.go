package notify

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/noren/noren/internal/money"
	"github.com/noren/noren/internal/report"
	"github.com/noren/noren/internal/usage"
)

type payload struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      data      `json:"data"`
}

type data struct {
	Name      string         `json:"name"`
	Key       string         `json:"key"`
	Plan      string         `json:"plan"`
	Threshold int64          `json:"threshold"`
	Used      int64          `json:"used"`
	Limit     *int64         `json:"limit"`
	Granted   int64          `json:"granted"`
	Start     *time.Time     `json:"start"`
	End       *time.Time     `json:"end"`
	Currency  money.Currency `json:"currency,omitempty"`
}

func bodyOf(event *usage.Event, currency money.Currency) []byte {
	at := time.UnixMicro(event.At).UTC()
	line := report.LineOf(&event.Row, at, currency)
	body, _ := json.Marshal(payload{Type: "quota.threshold", Timestamp: at, Data: data{
		Name:      event.Row.Rule,
		Key:       line.Key,
		Plan:      line.Plan,
		Threshold: event.Threshold,
		Used:      max(event.Row.Spent(), 0), // with what is carried over, as the threshold counts it
		Limit:     line.Limit,
		Granted:   line.Granted,
		Start:     line.Start,
		End:       line.End,
		Currency:  currency,
	}})
	return body
}

// idOf is the same on every gateway, and for every attempt.
func idOf(event *usage.Event) string {
	row := &event.Row
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %d %d %d", row.Rule, row.Key, row.Start, row.End, event.Threshold, row.Allowance()))
	return "msg_" + hex.EncodeToString(sum[:16])
}
