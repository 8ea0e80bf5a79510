// Package accesslog writes one JSON line for each request.
package accesslog

import (
	"net/netip"
	"time"

	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/llm"
)

// A Record is one line of the log, as it is read back. The fields from RequestID on may be absent.
type Record struct {
	Time       time.Time     `json:"time"` // of arrival
	IP         netip.Addr    `json:"ip"`
	Client     string        `json:"client"`
	User       string        `json:"user"`
	Plan       string        `json:"plan"`
	Method     string        `json:"method"`
	Host       string        `json:"host"`
	Path       string        `json:"path"` // without its secrets, and without the query
	Status     int           `json:"status"`
	Bytes      int64         `json:"bytes"` // of the response's body
	DurationMS float64       `json:"duration_ms"`
	Limit      engine.Result `json:"limit"`
	QueuedMS   float64       `json:"queued_ms,omitempty"` // for a slot of the backend's capacity
	Blocked    string        `json:"blocked,omitempty"`   // the kind of block that refused it
	By         string        `json:"by"`
	Key        string        `json:"key"`

	RequestID string `json:"request_id,omitempty"`
	TraceID   string `json:"trace_id,omitempty"`

	// Of a call to a language model, if a limit has read them.
	Model  string     `json:"model,omitempty"`
	Tokens *llm.Usage `json:"tokens,omitempty"`

	Peer         netip.Addr `json:"peer,omitzero"` // the trusted proxy that named IP
	RequestBytes *int64     `json:"request_bytes,omitempty"`

	Group     string            `json:"group,omitempty"`
	Overrides []string          `json:"method_overrides,omitempty"`
	Preflight bool              `json:"preflight,omitempty"`
	Unsent    bool              `json:"unsent,omitempty"` // it passed, but never reached the upstream
	Keys      map[string]string `json:"keys,omitempty"`
	Costs     map[string]int64  `json:"costs,omitempty"`

	// Told has the costs by their source, such as "header:X-Cost". A nil one was looked for in vain.
	Told map[string]*int64 `json:"told,omitzero"`
}

// StatusHungUp is logged, as by nginx, for a caller that left without an answer.
const StatusHungUp = 499
