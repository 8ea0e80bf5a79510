//go:build unix

package soak

import (
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

// nginxConfig surrounds the shipped example.
const nginxConfig = `daemon off; master_process off; pid nginx.pid; events {}
http {
	access_log off;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	include example.conf;
}`

// An nginx asks a gateway about each request, and forwards it itself.
type nginx struct {
	*norentest.Process
	address string
}

func startNginx(t *testing.T, forwardAuth, upstream string) nginx {
	dir, address := t.TempDir(), freeAddress()
	example := readFile(t, filepath.Join(norentest.Checkout(t), "examples", "nginx-auth-request.conf"))
	addresses := strings.NewReplacer("127.0.0.1:8080", address, "127.0.0.1:8082", forwardAuth, "127.0.0.1:9001", upstream)
	writeFile(t, filepath.Join(dir, "example.conf"), addresses.Replace(string(example)))
	writeFile(t, filepath.Join(dir, "nginx.conf"), nginxConfig)

	running := norentest.Start(t, exec.CommandContext(t.Context(), "nginx", "-p", dir, "-e", "stderr", "-c", "nginx.conf"))
	redistest.Eventually(t, "nginx to listen", func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
	return nginx{running, address}
}
