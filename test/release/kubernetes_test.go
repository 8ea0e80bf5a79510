package release

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
)

// TestKubernetesExample runs the example's containers as local processes, with
// the manifests' own arguments, variables and config.
func TestKubernetesExample(t *testing.T) {
	skipIfShort(t)
	binary := norentest.StaticBinary(t) // TestDockerfileBuildsAGateway tries the image's own build
	manifests := readManifests(t, "gateway.yaml")
	gateway := manifests["Deployment"].container()
	api := newUpstream(t)
	redisService, redisAddress := startRedis(t)
	config := relocate(t, manifests["ConfigMap"].Data["noren.yaml"],
		"http://api:80", api.url,
		redisService, redisAddress,
		`":`+gateway.port(t, manifests["Service"].Spec.Ports[0].TargetPort)+`"`, "127.0.0.1:0",
		"store:\n", "store:\n  timeout: 10s\n", // a busy test machine is no outage
	)

	var urls []string
	var reloads []func()
	for range manifests["Deployment"].Spec.Replicas {
		volume, adminAddress := t.TempDir(), freeAddress()
		for _, p := range []probe{gateway.Liveness, gateway.Readiness} {
			expectText(t, config, `admin: {listen: ":`+gateway.port(t, p.Get.Port)+`"`)
		}
		own := relocate(t, config, `":`+gateway.port(t, gateway.Readiness.Get.Port)+`"`, adminAddress)
		projectConfigMap(t, volume, own)
		container := shell{T: t, dir: volume, env: gateway.environment()}
		replica := container.start(binary, gateway.args(t, volume)...)
		urls = append(urls, gatewayURL(t, replica))
		replica.Await("Redis answers")

		for _, p := range []probe{gateway.Liveness, gateway.Readiness} {
			if got := status(t, "http://"+adminAddress+p.Get.Path); got != http.StatusOK {
				t.Errorf("the probe %s got %d", p.Get.Path, got)
			}
		}
		expectText(t, container.run(binary, "usage", "per-ip", "127.0.0.1"), "has used 0 of 100") // as by kubectl exec
		reloads = append(reloads, func() {
			projectConfigMap(t, volume, relocate(t, own, "100/1m", "130/1m"))
			if log := replica.Await("Reloaded the config"); strings.Contains(log, "level=WARN") {
				t.Errorf("the gateway objects to its setup:\n%s", log)
			}
		})
	}
	api.expectAllowance(100, urls...)

	for _, reload := range reloads {
		reload()
	}
	api.expectAllowance(30, urls...)
}

func TestKubernetesPodsGetEditsAndTimeToStop(t *testing.T) {
	manifests := readManifests(t, "gateway.yaml")
	gateway := manifests["Deployment"].container()
	if gateway.Mounts[0].SubPath != "" {
		t.Error("a config that is mounted by subPath never changes")
	}
	pause := time.Duration(gateway.Lifecycle.PreStop.Sleep.Seconds) * time.Second
	grace := time.Duration(manifests["Deployment"].Spec.Template.Spec.GraceSeconds) * time.Second
	if shutdown := shutdownTimeout(t, manifests["ConfigMap"].Data["noren.yaml"]); pause == 0 || pause+shutdown >= grace {
		t.Errorf("a stop is a pause of %v and a shutdown of %v, but the pod is killed after %v", pause, shutdown, grace)
	}
}

// startRedis runs the example's Redis, and returns its address in a cluster and here.
func startRedis(t *testing.T) (service, address string) {
	t.Helper()
	manifests := readManifests(t, "redis.yaml")
	redis, address := manifests["StatefulSet"].container(), freeAddress()
	host, port, _ := net.SplitHostPort(address)
	args := append(redis.args(t, t.TempDir()), "--bind", host, "--port", port)
	shell{T: t}.start(redis.Command[0], args...).Await("Ready to accept connections")
	return fmt.Sprintf("%s:%d", manifests["Service"].Metadata.Name, manifests["Service"].Spec.Ports[0].Port), address
}

// projectConfigMap writes a config as the kubelet does: into a new folder, to which it then swaps a link.
func projectConfigMap(t *testing.T, volume, config string) {
	t.Helper()
	revision := t.TempDir()
	write(t, filepath.Join(revision, "noren.yaml"), config, 0o400)
	must(t, os.Symlink(revision, filepath.Join(volume, "..data_tmp")))
	must(t, os.Rename(filepath.Join(volume, "..data_tmp"), filepath.Join(volume, "..data")))
	if err := os.Symlink("..data/noren.yaml", filepath.Join(volume, "noren.yaml")); !os.IsExist(err) {
		must(t, err)
	}
}
