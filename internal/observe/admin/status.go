package admin

import (
	"net/http"
	"strings"
	"time"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/observe/monitor"
)

// A Status is what the dashboard shows live.
type Status struct {
	Draining bool             `json:"draining"`
	Config   configStatus     `json:"config"`
	Store    storeStatus      `json:"store"`
	Requests monitor.Activity `json:"requests"`
	Limits   []limitStatus    `json:"limits"`
	Capacity []capacityStatus `json:"capacity"`
}

// configStatus is how the running config differs from its file.
type configStatus struct {
	Rejected    *rejectedEdit `json:"rejected,omitempty"`
	NeedRestart []string      `json:"need_restart,omitempty"`
}

type rejectedEdit struct {
	At       time.Time `json:"at"`
	Problems []string  `json:"problems"`
}

type storeStatus struct {
	Kind      string `json:"kind"`
	Trouble   string `json:"trouble,omitempty"`
	Outage    bool   `json:"outage"` // limits follow their on_store_error
	Nodes     int    `json:"nodes"`
	Keys      int64  `json:"keys"`
	Bytes     int64  `json:"bytes"`
	MaxBytes  int64  `json:"max_bytes"`
	Evictions int64  `json:"evictions"`
}

// NoteReload tells the dashboard that a reload has ended with err, which is nil for a success.
func (h *Handler) NoteReload(err error) {
	if err == nil {
		h.rejectedEdit.Store(nil)
		return
	}
	h.rejectedEdit.Store(&rejectedEdit{At: time.Now().UTC(), Problems: strings.Split(err.Error(), "\n")})
}

func (h *Handler) serveStatus(w http.ResponseWriter, _ *http.Request) {
	s := h.settings.Load()
	body := Status{
		Draining: !h.ready(),
		Config:   configStatus{Rejected: h.rejectedEdit.Load(), NeedRestart: s.NeedRestart},
		Store:    h.storeStatus(s.Config),
		Requests: s.Observer.Total(),
		Limits:   []limitStatus{},
		Capacity: []capacityStatus{},
	}
	for _, c := range s.Engine.Rules().Capacities {
		body.Capacity = append(body.Capacity, capacityStatusOf(c, s.Observer))
	}
	for _, r := range s.Engine.Rules().Rules {
		body.Limits = append(body.Limits, h.limitStatus(s, r))
	}
	writeJSON(w, http.StatusOK, body)
}

func (h *Handler) storeStatus(c *config.Config) storeStatus {
	state, err := h.monitor.StoreState()
	status := storeStatus{
		Kind:      state.Kind,
		Outage:    state.Outage != nil,
		Nodes:     state.Nodes,
		Keys:      state.Keys,
		Bytes:     state.Bytes,
		MaxBytes:  c.Store.MaxMemory,
		Evictions: state.Evictions,
	}
	if err != nil {
		status.Trouble = err.Error()
	}
	return status
}
