//go:build unix

package replicas

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
)

// addressVariable makes the test's binary a replica that listens there.
const addressVariable = "REPLICA_ADDRESS"

func TestMain(m *testing.M) {
	if address := os.Getenv(addressVariable); address != "" {
		serveAsReplica(address)
		return
	}
	norentest.Main(m)
}

// The two ways in which a replica stops cleanly.
const (
	// shutDown calls net/http's Shutdown, which closes idle connections at once.
	shutDown = syscall.SIGTERM

	// drain takes no new connections, and ends the others with "Connection: close".
	drain = syscall.SIGUSR1
)

// serveAsReplica prints each request's body before it answers, so that a kill loses no record.
func serveAsReplica(address string) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, shutDown, drain)
	network := "tcp"
	if filepath.IsAbs(address) {
		network = "unix"
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), network, address)
	if err != nil {
		log.Fatal(err)
	}

	var draining atomic.Bool
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Printf("received %s\n", body)
		if draining.Load() {
			w.Header().Set("Connection", "close")
		}
	})}
	go func() { _ = server.Serve(listener) }()
	fmt.Printf("listening %s\n", listener.Addr())

	for <-signals == drain {
		_ = os.Remove(address) // unlike a close, this resets no connection that waits to be accepted
		draining.Store(true)
	}
	_ = server.Shutdown(context.Background())
}

// A replica is a process, and what it has received.
type replica struct {
	*norentest.Process
	address string

	mu       sync.Mutex
	received []string
}

func startReplica(t *testing.T, address string) *replica {
	r := new(replica)
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), addressVariable+"="+address)
	r.Process = norentest.StartWatching(t, cmd, r.note)
	r.address = strings.Fields(r.ReadUntil("listening"))[1]
	return r
}

func (r *replica) url() string {
	if filepath.IsAbs(r.address) {
		return "unix:" + r.address
	}
	return "http://" + r.address
}

func (r *replica) note(line string) {
	if body, found := strings.CutPrefix(strings.TrimSpace(line), "received "); found {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.received = append(r.received, body)
	}
}

func (r *replica) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.received)
}
