package config

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
)

func (rd *reader) readTLS(v value) {
	if !v.present() {
		return
	}
	s := v.asSecret().settings(tlsSettings)
	if !s["cert"].present() || !s["key"].present() {
		v.failf("tls needs both cert: FILE and key: FILE")
		return
	}
	chain, chainRead := s["cert"].content()
	private, privateRead := s["key"].content()
	if !chainRead || !privateRead {
		return
	}
	certificate, err := tls.X509KeyPair(chain, private)
	if err != nil {
		v.failf("%v; cert and key must be the PEM files of one pair", err)
	}
	rd.Certificate = &certificate
}

func (rd *reader) readUpstreamCAs(v value) {
	if !v.present() {
		return
	}
	if !rd.hasHTTPSUpstream() {
		v.failf("upstream_ca has no effect without an https upstream")
	}
	var err error
	if rd.UpstreamCAs, err = x509.SystemCertPool(); err != nil {
		rd.UpstreamCAs = x509.NewCertPool()
	}
	if content, ok := v.content(); ok && !rd.UpstreamCAs.AppendCertsFromPEM(content) {
		v.reject("the file holds no PEM certificate")
	}
}

func (c *Config) hasHTTPSUpstream() bool {
	for _, route := range c.Routes {
		if slices.ContainsFunc(route.Upstream, isHTTPS) {
			return true
		}
	}
	return slices.ContainsFunc(c.Upstream, isHTTPS)
}
