package flood

import (
	"context"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/network/httpserver"
)

const (
	greedy, polite, newcomer = "127.0.0.2", "127.0.0.3", "127.0.0.4"

	fewDescriptors = 1024
	floodSize      = 1100

	// The forwarding headers make a request a question for forward_auth too.
	floodHeaders = " HTTP/1.1\r\nHost: a\r\nX-Forwarded-Method: GET\r\nX-Forwarded-Uri: /\r\nX-Forwarded-For: 192.0.2.1\r\n"
	smallRequest = "GET /" + floodHeaders + "\r\n"
	halfAHead    = "GET /" + floodHeaders
	halfABody    = "POST /" + floodHeaders + "Content-Length: 100000\r\n\r\nhalf"
	asWebSocket  = floodHeaders + "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
)

// floods are what one address sends on each of its connections. It reads nothing.
var floods = map[string]string{
	"silent":       "",
	"idle":         smallRequest,
	"half heads":   halfAHead,
	"large heads":  halfAHead + strings.Repeat("X-Filler: "+strings.Repeat("x", 1000)+"\r\n", 60),
	"half bodies":  halfABody,
	"slow readers": "GET /endless" + floodHeaders + "\r\n",
	"WebSockets":   "GET /socket" + asWebSocket,
}

// flood opens more than the target can hold, and returns once it has run out of room.
func (g *target) flood(ctx context.Context, from, kind string) {
	g.Helper()
	shortages := func() float64 { return g.metric("noren_connection_evictions_total", "noren_no_room_total") }
	before := shortages()
	if kind == "HTTP/2 streams" {
		client := g.clientFrom(ctx, from)
		ask := func(path string) {
			r, _ := http.NewRequestWithContext(ctx, http.MethodGet, g.door.String()+path, nil)
			if response, err := client.Do(r); err == nil {
				_ = response.Body.Close()
			}
		}
		ask("/") // so that the streams find a connection to share
		for range floodSize {
			go ask("/never")
		}
	} else {
		for range floodSize {
			_, _ = g.open(ctx, from, floods[kind]) // some are refused
		}
	}
	g.eventually("the flood to fill the gateway", func() bool { return shortages() > before })
}

func TestOneAddressCannotShutOthersOut(t *testing.T) {
	t.Parallel()
	plain := []string{"silent", "idle", "half heads", "large heads", "half bodies", "slow readers", "WebSockets"}
	secure := []string{"silent", "half heads", "HTTP/2 streams"}
	for name, test := range map[string]struct {
		settings string
		floods   []string
	}{
		"fast lane":              {"", plain},
		"standard lane":          {"fast_lane: false", plain},
		"fast lane with TLS":     {"$TLS", secure},
		"standard lane with TLS": {"$TLS\nfast_lane: false", secure},
		"forward auth":           {`forward_auth: {listen: "127.0.0.1:0"}`, plain[:4]},
	} {
		t.Run(name, func(t *testing.T) {
			g := startTarget(t, fewDescriptors, test.settings+"\nlimits: []", "GOMEMLIMIT=256MiB")
			for _, kind := range test.floods {
				ctx, stop := context.WithCancel(t.Context())
				g.flood(ctx, greedy, kind)
				g.askAdmin("/healthz")
				for range 5 {
					conn, err := g.open(ctx, newcomer, "")
					g.must(err)
					if status := statusOn(conn, smallRequest); status != http.StatusOK {
						t.Errorf("%s: another address got %d", kind, status)
					}
				}
				stop()
				g.eventually("all to be released after "+kind, func() bool {
					return g.metric("noren_connections", "noren_budget_used_bytes", "noren_budget_used_descriptors") == 0
				})
			}
		})
	}
}

func TestATrustedProxysRequestsAreNeverCutOff(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"fast lane": "", "standard lane": "fast_lane: false"} {
		t.Run(name, func(t *testing.T) {
			g := startTarget(t, fewDescriptors, settings+"\ntrusted_proxies: ["+polite+"]\nlimits: []")
			rests, began := map[net.Conn]string{}, time.Now()
			for range 150 { // the proxy holds the most
				for begun, rest := range map[string]string{halfAHead: "\r\n", halfABody: strings.Repeat("x", 100_000-len("half"))} {
					conn, err := g.open(t.Context(), polite, begun)
					g.must(err)
					rests[conn] = rest
				}
			}
			g.eventually("the uploads to begin", func() bool { return g.metric("noren_budget_used_descriptors") == 450 })
			g.flood(t.Context(), greedy, "WebSockets")
			g.flood(t.Context(), polite, "idle")
			for conn, rest := range rests {
				status := statusOn(conn, rest)
				// On a slow machine, the floods may take longer than any head is given.
				headTimedOut := rest == "\r\n" && time.Since(began) >= httpserver.HeaderTimeout
				if status != http.StatusOK && !headTimedOut {
					t.Fatalf("a request in progress got %d", status)
				}
			}
		})
	}
}
