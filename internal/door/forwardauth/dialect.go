package forwardauth

import (
	"net/http"
	"strings"

	"github.com/noren/noren/internal/rule"
)

// A dialect is how one kind of proxy asks, and how it must be answered.
type dialect struct {
	// describe returns the request line and the headers of the request that a question is about.
	describe func(question *http.Request, rules *rule.Set) (description, error)

	refuse refuser

	// mayFailOpen means that the proxy discards a 5xx or a late answer, and may then let the
	// request pass.
	mayFailOpen bool

	// removalHeader, if set, is where the proxy reads which of the caller's headers to remove.
	removalHeader string
}

var (
	plainDialect = &dialect{describe: describeByHeaders, refuse: refuseOutright}
	nginxDialect = &dialect{describe: describeByHeaders, refuse: refuseThroughNginx}
	envoyDialect = &dialect{
		describe:      describeAsEnvoy,
		refuse:        refuseOutright,
		mayFailOpen:   true,
		removalHeader: "X-Envoy-Auth-Headers-To-Remove",
	}
)

// dialectOf returns nil for a path at which no proxy asks.
func dialectOf(question *http.Request) *dialect {
	switch path := question.URL.Path; {
	case path == "/":
		return plainDialect
	case path == "/nginx":
		return nginxDialect
	case path == envoyPrefix, strings.HasPrefix(path, envoyPrefix+"/"):
		return envoyDialect
	default:
		return nil
	}
}

// noRoomStatus is the status for a question that there is no memory for.
func noRoomStatus(question *http.Request) int {
	if d := dialectOf(question); d != nil && d.mayFailOpen {
		return http.StatusTooManyRequests
	}
	return http.StatusServiceUnavailable
}
