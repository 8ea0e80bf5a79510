package test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/network/httpserver"
	"github.com/noren/noren/internal/redistest"
)

const (
	behindABalancer = "proxy_protocol: true\n" + proxied
	localV2Header   = "\r\n\r\n\x00\r\nQUIT\n\x20\x00\x00\x00"
	forgedGet       = "GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 192.0.2.66\r\nX-Forwarded-Proto: https\r\n\r\n"
)

func proxyHeaderFor(caller string) string {
	return "PROXY TCP4 " + caller + " 192.0.2.200 4000 80\r\n"
}

// seenAfter returns the headers that the upstream gets of a new connection's request.
func (r *rig) seenAfter(text string) http.Header {
	r.Helper()
	_, replies := r.dial(text)
	return decode[echo](r, r.readReply(replies).Body).Header
}

// In this config HAProxy has a port for each of two callers, and names that caller in its
// header. It checks the gateway both with a bare connection and with a request.
const haproxyConfig = `
defaults
  mode tcp
  timeout connect 30s
  timeout client 30s
  timeout server 30s
  timeout check 30s
frontend first
  bind 127.0.0.1:%[1]s
  tcp-request connection set-src ipv4(192.0.2.1)
  default_backend gateway
frontend second
  bind 127.0.0.1:%[2]s
  tcp-request connection set-src ipv6(2001:db8::2)
  default_backend gateway
backend gateway
  server noren %[3]s %[4]s check inter 100ms
backend checked
  option httpchk GET /health
  server noren %[3]s %[4]s check inter 100ms %[5]s
`

// startHAProxy returns the URLs of its two callers, once it has checked the gateway twice.
func (r *rig) startHAProxy(sendProxy string) (first, second string) {
	if testing.Short() {
		r.Skip("-short: it needs HAProxy")
	}
	gateway, err := url.Parse(r.door.URL())
	r.must(err)
	var checkTLS string
	if gateway.Scheme == "https" {
		checkTLS = "check-ssl verify none"
	}
	firstPort, secondPort := redistest.FreePort(), redistest.FreePort()
	r.write("haproxy.cfg", fmt.Sprintf(haproxyConfig, firstPort, secondPort, gateway.Host, sendProxy, checkTLS))
	cmd := exec.CommandContext(r.Context(), "haproxy", "-db", "-n", "100", "-f", r.path("haproxy.cfg"))
	cmd.Stdout, cmd.Stderr = &r.stderr, &r.stderr
	r.must(cmd.Start())
	r.Cleanup(func() { _ = cmd.Wait() })
	r.logged(2)
	return gateway.Scheme + "://127.0.0.1:" + firstPort, gateway.Scheme + "://127.0.0.1:" + secondPort
}

func TestCallersBehindHAProxyAreToldApart(t *testing.T) {
	for _, sendProxy := range []string{"send-proxy", "send-proxy-v2 proxy-v2-options crc32c"} {
		for _, protocol := range []string{"HTTP/1.1", "HTTP/1.1 over TLS", "HTTP/2 over TLS"} {
			t.Run(strings.Fields(sendProxy)[0]+" "+protocol, func(t *testing.T) {
				r := newRig(t)
				settings := behindABalancer + "limits: [{name: api, key: ip, rate: 2/h, except: {path: /health}}]\n"
				scheme := "http"
				if strings.HasSuffix(protocol, "TLS") {
					r.secure().client.Transport.(*http.Transport).ForceAttemptHTTP2 = protocol == "HTTP/2 over TLS"
					settings += withTLS
					scheme = "https"
				}
				first, second := r.start(settings).startHAProxy(sendProxy)

				seen := decode[echo](r, r.expectAt(first, "200 200", "/", from("192.0.2.66")).Body)
				r.expectHeaders(seen.Header, "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Proto: "+scheme)
				r.expectAt(first, "429", "/", from("192.0.2.67"))

				chunked := r.requestAt(second, "POST /")
				chunked.Body = io.NopCloser(strings.NewReader("in chunks"))
				seen = decode[echo](r, r.do(chunked).Body)
				equal(r, "the body", seen.Body, "in chunks")
				r.expectHeaders(seen.Header, "X-Forwarded-For: 2001:db8::2")

				r.stop()
				logged := map[string]bool{}
				for _, line := range r.logged(6) {
					logged[line.IP.String()+" "+line.Path] = true
				}
				equal(r, "the log", logged, map[string]bool{"127.0.0.1 /health": true, "192.0.2.1 /": true, "2001:db8::2 /": true})
				if said := r.stderr.String(); strings.Contains(said, "was refused") {
					t.Errorf("health checks caused a warning:\n%s", said)
				}
			})
		}
	}
}

func TestAPROXYHeaderFromAnUntrustedPeerNamesNobody(t *testing.T) {
	r := start(t, "proxy_protocol: true\ntrusted_proxies: 10.0.0.0/8\n"+roomy)
	for _, header := range []string{proxyHeaderFor("192.0.2.1"), localV2Header} {
		_, replies := r.dial(header + plainGet)
		r.expectStatuses(replies, http.StatusBadRequest)
	}
	equal(r, "requests that reached the upstream", r.received.Load(), 0)
	r.expectHeaders(r.seenAfter(forgedGet), "X-Forwarded-For: 127.0.0.1")
}

func TestAPROXYHeaderThatIsNotExpectedIsExplained(t *testing.T) {
	for version, header := range map[string]string{"v1": proxyHeaderFor("192.0.2.1"), "v2": localV2Header} {
		for transport, settings := range map[string]string{"plain": "", "TLS": withTLS} {
			t.Run(version+" "+transport, func(t *testing.T) {
				r := newRig(t).secure().start(settings + proxied + roomy)
				_, address, _ := strings.Cut(r.door.URL(), "://")
				_, err := io.WriteString(connect(r, address), header+plainGet)
				r.must(err)
				r.says(1, "set proxy_protocol and add it to trusted_proxies")
			})
		}
	}
}

func TestOnlyTheFirstPROXYHeaderIsRead(t *testing.T) {
	r := start(t, behindABalancer+roomy)
	_, replies := r.dial(proxyHeaderFor("10.0.0.9") + proxyHeaderFor("192.0.2.66") + plainGet)
	r.expectStatuses(replies, http.StatusBadRequest)
	equal(r, "requests that reached the upstream", r.received.Load(), 0)
}

func TestABalancerMustSendAValidPROXYHeader(t *testing.T) {
	r := start(t, adminOnLoopback+behindABalancer+roomy)
	for _, text := range []string{plainGet, proxyHeaderFor("nobody") + plainGet} {
		_, replies := r.dial(text)
		refusal := r.readReply(replies)
		r.expectText(refusal, http.StatusBadRequest, "must begin with a valid PROXY protocol header")
	}
	r.says(1, "the connection does not begin with a PROXY header")
	r.expectMetrics("noren_malformed_requests_total 2")
	equal(r, "requests that reached the upstream", r.received.Load(), 0)
}

func TestOnlyATrustedCallerInAPROXYHeaderMayNameAnother(t *testing.T) {
	for name, c := range map[string]struct{ trusted, header, chain, scheme string }{
		"a caller":                 {proxied, proxyHeaderFor("192.0.2.1"), "192.0.2.1", "http"},
		"a trusted proxy":          {proxied, proxyHeaderFor("10.0.0.9"), "192.0.2.66, 10.0.0.9", "https"},
		"a range of all addresses": {"trusted_proxies: 0.0.0.0/0\n", proxyHeaderFor("192.0.2.1"), "192.0.2.1", "http"},
		"a mapped address":         {proxied, "PROXY TCP6 ::ffff:192.0.2.1 ::1 1 2\r\n", "192.0.2.1", "http"},
		"UNKNOWN":                  {proxied, "PROXY UNKNOWN\r\n", "192.0.2.66, 127.0.0.1", "https"},
		"LOCAL":                    {proxied, localV2Header, "192.0.2.66, 127.0.0.1", "https"},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, "proxy_protocol: true\n"+c.trusted+roomy)
			r.expectHeaders(r.seenAfter(c.header+forgedGet), "X-Forwarded-For: "+c.chain, "X-Forwarded-Proto: "+c.scheme)
		})
	}
}

func TestASlowPROXYHeaderHoldsUpNeitherOthersNorAStop(t *testing.T) {
	r := start(t, adminOnLoopback+behindABalancer+roomy)
	began := time.Now()
	header := proxyHeaderFor("192.0.2.1")
	_, silent := r.dial("")
	_, unfinished := r.dial(header[:10])
	slow, slowReplies := r.dial(header[:20])
	bare, _ := r.dial("")
	r.must(bare.Close())

	r.expectHeaders(r.seenAfter(proxyHeaderFor("192.0.2.2")+plainGet), "X-Forwarded-For: 192.0.2.2")
	_, err := io.WriteString(slow, header[20:]+plainGet)
	r.must(err)
	r.expectHeaders(decode[echo](r, r.readReply(slowReplies).Body).Header, "X-Forwarded-For: 192.0.2.1")
	r.expectMetrics("noren_malformed_requests_total 0")

	r.stop()
	r.expectEnd(silent)
	r.expectEnd(unfinished)
	equal(r, "nothing waited for a timeout", time.Since(began) < httpserver.HeaderTimeout, true)
}

func TestAReloadSwitchesThePROXYProtocolForNewConnections(t *testing.T) {
	r := start(t, proxied+roomy)
	callerOf := func(conn net.Conn, replies *bufio.Reader) string {
		_, err := io.WriteString(conn, plainGet)
		r.must(err)
		return decode[echo](r, r.readReply(replies).Body).Header.Get("X-Forwarded-For")
	}
	direct, directReplies := r.dial("")
	equal(r, "the caller at first", callerOf(direct, directReplies), "127.0.0.1")

	r.reload(behindABalancer + roomy)
	relayed, relayedReplies := r.dial(proxyHeaderFor("192.0.2.1"))
	equal(r, "a new connection", callerOf(relayed, relayedReplies), "192.0.2.1")
	equal(r, "the older connection", callerOf(direct, directReplies), "127.0.0.1")

	r.reload(proxied + roomy)
	equal(r, "a new connection without a header", callerOf(r.dial("")), "127.0.0.1")
	equal(r, "the one with a header", callerOf(relayed, relayedReplies), "192.0.2.1")
}

func TestTheOtherListenersTakeNoPROXYHeader(t *testing.T) {
	r := start(t, adminOnLoopback+decisionsOnly+behindABalancer+roomy)
	r.expectAt(r.server.AdminURL(), "200", "/healthz")
	r.expectDecisions("200", "GET /", "192.0.2.1")
	equal(r, "the caller", r.logged(1)[0].IP.String(), "192.0.2.1")
}
