package middleware

import (
	"net/http"
	"slices"
	"strings"
	"time"
	"unsafe"
)

// An earlyField is a header line that is set before the handler runs.
type earlyField struct {
	name, value string
	replaced    []string // lines that outer middleware had set
}

// setEarlyFields sets noren's headers before the handler runs, since that may never
// use r: gin's c.Next writes to the ResponseWriter that r wraps.
func (r *response) setEarlyFields() {
	h := r.Header()
	before := h.Clone()
	fields := r.exchange.visit.Headers(time.Now())
	fields.Reconcile(h)
	for name, value := range fields.All() {
		field := earlyField{name: http.CanonicalHeaderKey(name), value: strings.Clone(string(value))}
		if len(h[field.name]) == 0 {
			field.replaced = before[field.name]
		}
		h[field.name] = append(h[field.name], field.value)
		r.early = append(r.early, field)
	}
}

// removeEarlyFields makes way for the final ones, which know the response's cost.
func (r *response) removeEarlyFields() {
	h := r.Header()
	for _, field := range r.early {
		i := slices.IndexFunc(h[field.name], field.is)
		if i < 0 {
			continue
		}
		h[field.name] = slices.Replace(h[field.name], i, i+1, field.replaced...)
		if len(h[field.name]) == 0 {
			delete(h, field.name)
		}
	}
}

// is compares by address, because an equal line that the handler has set must stay.
func (f earlyField) is(line string) bool {
	return unsafe.StringData(line) == unsafe.StringData(f.value)
}
