package admin

import (
	"net/http"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/observe/monitor"
)

// A statusResponse is all that the dashboard shows.
type statusResponse struct {
	Store    storeStatus      `json:"store"`
	Requests monitor.Activity `json:"requests"`
	Limits   []ruleStatus     `json:"limits"`
}

type storeStatus struct {
	Kind      string `json:"kind"`
	Trouble   string `json:"trouble,omitempty"`
	Nodes     int    `json:"nodes"`
	Keys      int64  `json:"keys"`
	Bytes     int64  `json:"bytes"`
	MaxBytes  int64  `json:"max_bytes"`
	Evictions int64  `json:"evictions"`
}

type ruleStatus struct {
	monitor.Activity
	Name   string           `json:"name"`
	Allows string           `json:"allows"`
	DryRun bool             `json:"dry_run"`
	Top    []monitor.TopKey `json:"top"`
}

func (h *Handler) serveStatus(w http.ResponseWriter, _ *http.Request) {
	s := h.settings.Load()
	body := statusResponse{
		Store:    h.storeStatus(s.Config),
		Requests: s.Observer.Total(),
		Limits:   []ruleStatus{},
	}
	for _, r := range s.Engine.Rules().Rules {
		activity, top := s.Observer.Rule(r)
		body.Limits = append(body.Limits, ruleStatus{
			Activity: activity,
			Name:     r.Name,
			Allows:   config.Summarize(r),
			DryRun:   r.DryRun,
			Top:      top,
		})
	}
	writeJSON(w, http.StatusOK, body)
}

func (h *Handler) storeStatus(c *config.Config) storeStatus {
	state, err := h.monitor.StoreState()
	status := storeStatus{
		Kind:      state.Kind,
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
