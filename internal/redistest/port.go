//go:build unix

package redistest

import (
	"context"
	"math/rand/v2"
	"net"
	"strconv"
)

// FreePort returns a port that nothing listens on. It lies below the range that
// outgoing connections take theirs from, so it stays free while its server is down.
func FreePort() string {
	for {
		port := strconv.Itoa(10_000 + rand.IntN(22_000))
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:"+port)
		if err == nil {
			_ = listener.Close()
			return port
		}
	}
}
