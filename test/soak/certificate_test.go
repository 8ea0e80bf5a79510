//go:build unix

package soak

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"path/filepath"
	"testing"
)

// A certificate is httptest's own, for loopback. Gateways and the upstream both serve it.
type certificate struct {
	pair tls.Certificate
	path string // of a PEM file, with the key
}

func newCertificate(t *testing.T) certificate {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	c := certificate{pair: server.TLS.Certificates[0], path: filepath.Join(t.TempDir(), "certificate.pem")}
	key, err := x509.MarshalPKCS8PrivateKey(c.pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	chain := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.pair.Certificate[0]})
	writeFile(t, c.path, string(chain)+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	return c
}

func (c certificate) serverConfig() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{c.pair}}
}

func (c certificate) clientConfig() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.pair.Leaf)
	return &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}
}
