package forwardauth

import (
	"net/http"
	"strconv"
	"strings"
)

// A refuser writes a refusal in the form that one kind of proxy understands.
type refuser func(w http.ResponseWriter, status int, body []byte)

// refuseOutright is for Traefik, Caddy and Envoy, which relay the answer as it is.
func refuseOutright(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

// maxCarriedBody keeps the answer within nginx's buffer for headers.
const maxCarriedBody = 4 << 10

// refuseThroughNginx says 403, because auth_request turns most other statuses
// into 500. It reads no body either, so that travels in a header too.
func refuseThroughNginx(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("X-Noren-Status", strconv.Itoa(status))
	if len(body) <= maxCarriedBody {
		w.Header().Set("X-Noren-Body", strings.Map(controlToSpace, string(body)))
	}
	w.WriteHeader(http.StatusForbidden)
}

func controlToSpace(c rune) rune {
	if c < ' ' || c == 0x7f {
		return ' '
	}
	return c
}
