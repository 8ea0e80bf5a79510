package bench

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// http2 sends 8 streams at a time on each of 8 connections, over TLS. h2load sends only one key.
func (f field) http2(b *testing.B) []result {
	gateways := f.only(reference, ours).startAll(b, setup{Roomy: true, Certificate: writeCertificate(b)})
	return summarize(interleave(gateways, func(g *gateway) sample {
		t := runH2load(b, g)
		mustPass(b, g, t)
		return costOf(b, g, t)
	}))
}

func runH2load(b *testing.B, g *gateway) (t tally) {
	logPath := filepath.Join(b.TempDir(), "requests")
	h2load := loadCore.command(b, "h2load", "--clients=8", "--max-concurrent-streams=8", "--header=X-API-Key: key-1",
		"--duration="+strconv.Itoa(int(roundLength.Seconds())), "--log-file="+logPath, "https://"+g.address+"/orders")
	output, err := h2load.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "Application protocol: h2") {
		b.Fatalf("h2load failed against %s (%v):\n%s", g.name, err, output)
	}
	log, err := os.ReadFile(logPath)
	if err != nil {
		b.Fatal(err)
	}

	var latencies []time.Duration
	for line := range strings.Lines(string(log)) {
		var startedAt, status, micros int64
		if _, err := fmt.Sscan(line, &startedAt, &status, &micros); err != nil {
			b.Fatalf("h2load's log: %v", err)
		}
		if status != 200 {
			t.failures++
		}
		latencies = append(latencies, time.Duration(micros)*time.Microsecond)
	}
	slices.Sort(latencies)
	t.requests = len(latencies)
	t.p99 = latencies[t.requests*99/100]
	t.elapsed = *roundLength
	return t
}

// writeCertificate returns the path of a file with httptest's certificate and its key.
func writeCertificate(b *testing.B) string {
	server := httptest.NewTLSServer(nil)
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		b.Fatal(err)
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	path := filepath.Join(b.TempDir(), "certificate.pem")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		b.Fatal(err)
	}
	return path
}
