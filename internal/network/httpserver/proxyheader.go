package httpserver

import (
	"log/slog"
	"net/netip"

	"github.com/noren/noren/internal/diagnostics"
)

// WarnOfBadProxyHeader reports a connection that owed a PROXY header, and sent something else.
func (s *Server) WarnOfBadProxyHeader(peer netip.Addr, cause error) {
	s.malformed.Add(1)
	s.Log.WarnThrottled("A connection from one of trusted_proxies was refused, because proxy_protocol requires a valid PROXY header of it.",
		slog.Any("peer", peer), diagnostics.Cause(cause.Error()))
}
