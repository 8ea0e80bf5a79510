package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"sync"
	"time"
)

// A SelfSigned is a certificate for loopback, and then its key, in PEM.
type SelfSigned []byte

// Certificate returns the same one on each call.
var Certificate = sync.OnceValue(func() SelfSigned {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	signed, _ := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	return append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
})

// ServerConfig returns a config that presents the certificate.
func (s SelfSigned) ServerConfig() *tls.Config {
	pair, _ := tls.X509KeyPair(s, s)
	return &tls.Config{Certificates: []tls.Certificate{pair}}
}

// ClientConfig returns a config that trusts the certificate.
func (s SelfSigned) ClientConfig() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s)
	return &tls.Config{RootCAs: roots}
}
