package admin

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/noren/noren/internal/engine"
)

const maxRequestBytes = 128 << 10

// A Failure is the body of an error.
type Failure struct {
	Error string `json:"error"`
}

type notFoundError struct{ error }

func notFound(err error) error { return notFoundError{err} }

// jsonCall serves a function. The example shows its request to one who gets it wrong.
func jsonCall[Request, Answer any](call func(context.Context, Request) (Answer, error), example string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var asked Request
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&asked); err != nil {
			writeError(w, http.StatusBadRequest, "send JSON of the form "+example)
			return
		}
		answer, err := call(r.Context(), asked)
		if err != nil {
			writeFailure(w, err)
			return
		}
		writeJSON(w, http.StatusOK, answer)
	}
}

func writeFailure(w http.ResponseWriter, err error) {
	status := http.StatusBadRequest
	if _, isNotFound := errors.AsType[notFoundError](err); isNotFound {
		status = http.StatusNotFound
	} else if errors.Is(err, engine.ErrStore) {
		status = http.StatusServiceUnavailable
	}
	writeError(w, status, err.Error())
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func writeError(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, Failure{Error: message})
}
