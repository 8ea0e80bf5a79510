package release

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
)

func TestDebianPackage(t *testing.T) {
	skipIfShort(t)
	if _, err := exec.LookPath("dpkg-deb"); err != nil || runtime.GOOS != "linux" {
		t.Skip("it takes Linux with dpkg-deb") // "make test" announces it
	}
	// This fetches nfpm into the user's module cache, where the next run finds it.
	shell{T: t}.run("go", "run", "-n", find(t, read(t, norentest.Checkout(t)+"/scripts/dist"), `(?m)^nfpm=(.+)`))
	source := newSource(t)
	source.run("make", "dist", "TARGETS=linux/"+runtime.GOARCH)
	dist := shell{T: t, dir: filepath.Join(source.dir, "dist")}
	deb, root := "noren-linux-"+runtime.GOARCH+".deb", t.TempDir()
	expectText(t, dist.run("sha256sum", "--check", "SHA256SUMS"), deb)
	dist.run("dpkg-deb", "--raw-extract", deb, root)

	expectBuiltFrom(t, root+"/usr/bin/noren", source.commit)
	expectText(t, read(t, root+"/DEBIAN/control"), "Version: 0.0.0~"+committedInVersion+"~"+source.commit[:12]+"\n")
	expectText(t, read(t, root+"/DEBIAN/conffiles"), "/etc/noren/noren.yaml\n")
	for path, want := range map[string]string{
		"bash-completion/completions/noren":    "__start_noren",
		"zsh/vendor-completions/_noren":        "#compdef noren",
		"fish/vendor_completions.d/noren.fish": "fish completion for noren",
	} {
		expectText(t, read(t, root+"/usr/share/"+path), want)
	}
	source.expectLicences(read(t, dist.dir+"/LICENSES.txt"), root+"/usr/bin/noren")
	expectText(t, read(t, root+"/usr/share/doc/noren/copyright"), read(t, dist.dir+"/LICENSES.txt"))
	t.Run("the stop timeout outlasts a shutdown", func(t *testing.T) { checkStopTimeout(t, root) })
	t.Run("the service limits traffic", func(t *testing.T) { checkService(t, root) })
}

const unitPath = "/usr/lib/systemd/system/noren.service"

func checkStopTimeout(t *testing.T, root string) {
	killedAfter, err := time.ParseDuration(find(t, read(t, root+unitPath), `(?m)^TimeoutStopSec=(.+)`))
	must(t, err)
	if shutdown := shutdownTimeout(t, read(t, root+"/etc/noren/noren.yaml")); killedAfter <= shutdown {
		t.Errorf("systemd kills after %v, but a shutdown may take %v", killedAfter, shutdown)
	}
}

func shutdownTimeout(t *testing.T, config string) time.Duration {
	t.Helper()
	timeout, err := time.ParseDuration(find(t, config, `(?m)^shutdown_timeout: (\S+)`))
	must(t, err)
	return timeout
}

// checkService runs the unit's command with the shipped config, moved under root and to free ports.
func checkService(t *testing.T, root string) {
	const token = `a $ecret; that "no" shell may touch`
	api, adminAddress := newUpstream(t), freeAddress()
	unit, config, admin := read(t, root+unitPath), root+"/etc/noren/noren.yaml", root+"/usr/sbin/noren-admin"
	write(t, config, relocate(t, read(t, config),
		"listen: 127.0.0.1:8080", "listen: 127.0.0.1:0", "127.0.0.1:8081", adminAddress, "http://127.0.0.1:9001", api.url,
		"/var/lib/"+find(t, unit, `(?m)^StateDirectory=(.+)`), t.TempDir()), 0o600)
	underRoot := []string{"/usr/bin/", root + "/usr/bin/", "/etc/noren/", root + "/etc/noren/"}
	write(t, admin, relocate(t, read(t, admin), underRoot...), 0o700)
	write(t, root+find(t, unit, `(?m)^EnvironmentFile=-(.+)`), "# a comment\n\nNOREN_ADMIN_TOKEN='"+token+"'\n", 0o600)

	administrator := shell{T: t, dir: t.TempDir()}
	systemd := administrator.with("NOREN_ADMIN_TOKEN=" + token)
	execStart := strings.Fields(relocate(t, find(t, unit, `(?m)^ExecStart=(.+)`), underRoot...))

	gateway := systemd.start(execStart[0], execStart[1:]...)
	api.expectAllowance(100, gatewayURL(t, gateway))
	if got := status(t, "http://"+adminAddress+"/api/status"); got != http.StatusUnauthorized {
		t.Errorf("the admin API answered %d to a user without the token", got)
	}
	stop(t, gateway)

	url := gatewayURL(t, systemd.start(execStart[0], execStart[1:]...))
	expectText(t, administrator.run(admin, "usage", "per-ip", "127.0.0.1"), "has used 100 of 100")
	administrator.run(admin, "reset", "per-ip", "127.0.0.1")
	api.expectAllowance(100, url)
}
