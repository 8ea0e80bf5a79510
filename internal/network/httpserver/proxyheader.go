package httpserver

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/netip"

	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/proxyheader"
)

// WarnOfBadProxyHeader reports a connection that owed a PROXY header, and sent something else.
func (s *Server) WarnOfBadProxyHeader(peer netip.Addr, cause error) {
	s.malformed.Add(1)
	s.Log.WarnThrottled("A connection from one of trusted_proxies was refused, because proxy_protocol requires a valid PROXY header of it.",
		slog.Any("peer", peer), diagnostics.Cause(cause.Error()))
}

// warnOfStrayProxyHeader explains a refused connection, if it began with a PROXY header.
func (s *Server) warnOfStrayProxyHeader(conn *admission.Conn, first []byte) {
	if proxyheader.Begins(first) && !conn.IsRelayed() {
		s.Log.WarnThrottled("A connection was refused, because it began with a PROXY header. "+
			"If this peer is your load balancer, set proxy_protocol and add it to trusted_proxies.", slog.Any("peer", conn.Peer()))
	}
}

// bytesInPlaceOfTLS returns how a connection began, if its handshake failed at that.
func bytesInPlaceOfTLS(conn net.Conn) []byte {
	failed, ok := conn.(*tls.Conn)
	if !ok {
		return nil
	}
	err := failed.HandshakeContext(context.Background()) // it only repeats its error
	record, _ := errors.AsType[tls.RecordHeaderError](err)
	return record.RecordHeader[:]
}
