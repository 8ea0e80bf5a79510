package admin

import (
	"encoding/json"
	"net/http"
)

// A Failure is the body of an error.
type Failure struct {
	Error string `json:"error"`
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func writeError(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, Failure{Error: message})
}
