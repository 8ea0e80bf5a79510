package upstream

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/noren/noren/internal/upstream/peertest"
)

// A nameServer answers every name with the addresses that it was last given.
type nameServer struct{ addresses atomic.Pointer[[]string] }

func (s *nameServer) set(addresses ...string) { s.addresses.Store(&addresses) }

func (s *nameServer) start(t *testing.T) *net.Resolver {
	port, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	peertest.Must(t, err)
	t.Cleanup(func() { _ = port.Close() })
	go func() {
		packet := make([]byte, 1500)
		for {
			n, asker, err := port.ReadFrom(packet)
			if err != nil {
				return
			}
			_, _ = port.WriteTo(s.answer(packet[:n]), asker)
		}
	}()
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", port.LocalAddr().String())
	}}
}

func (s *nameServer) answer(packet []byte) []byte {
	var message dnsmessage.Message
	_ = message.Unpack(packet)
	message.Response = true
	message.Authoritative = true
	question := message.Questions[0]
	for _, address := range *s.addresses.Load() {
		if question.Type == dnsmessage.TypeA {
			header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
			message.Answers = append(message.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: netip.MustParseAddr(address).As4()}})
		}
	}
	packet, _ = message.Pack()
	return packet
}

// serveOwnAddress answers with the address that it listens on. It returns its port.
func serveOwnAddress(t *testing.T, address, port string) (string, *http.Server) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(address, port))
	peertest.Must(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, address) })}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), server
}

func TestANameWithSeveralAddressesIsSeveralReplicasThatMayChange(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has more than one loopback address by default")
	}
	t.Parallel()
	port, _ := serveOwnAddress(t, "127.0.0.2", "0")
	serveOwnAddress(t, "127.0.0.3", port)
	_, last := serveOwnAddress(t, "127.0.0.4", port)
	var names nameServer
	group := groupOf(newPools(t, Options{Resolver: names.start(t), MaxIdle: 9}), "api.test.:"+port)
	reachedAt := func(now time.Time) []string {
		return slices.Compact(slices.Sorted(slices.Values([]string{post(group, now), post(group, now), post(group, now)})))
	}
	awaitReplicas := func(age time.Duration, want ...string) {
		t.Helper()
		for deadline := time.Now().Add(peertest.Patience); !slices.Equal(reachedAt(time.Now().Add(age)), want); {
			if time.Now().After(deadline) {
				t.Fatalf("got %q, want %q", reachedAt(time.Now()), want)
			}
		}
	}

	names.set("127.0.0.2", "127.0.0.3")
	awaitReplicas(0, "127.0.0.2", "127.0.0.3")
	names.set("127.0.0.4")
	awaitReplicas(addressLifetime, "127.0.0.4")

	names.set()
	if got := reachedAt(time.Now().Add(addressMaxAge)); !slices.Equal(got, []string{"127.0.0.4"}) {
		t.Errorf("while the name cannot be found, got %q", got)
	}
	names.set("127.0.0.2")
	peertest.Must(t, last.Close())
	awaitReplicas(0, "127.0.0.2")
}
