package test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
)

func TestAReloadKeepsCountersAndConnections(t *testing.T) {
	const get = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
	r := start(t, oneEach)
	conn, replies := r.dial(get)
	equal(r, "the status", r.readReply(replies).Status, 200)
	r.reload("limits: [{name: new, rate: 9/s}, {name: api, rate: 1/h, status: 403}]")
	fmt.Fprint(conn, get)
	equal(r, "the status", r.readReply(replies).Status, 403)
}

func TestABadFileKeepsTheRunningConfigAndSaysWhy(t *testing.T) {
	r := start(t, oneEach)
	for i, bad := range []string{"limits: [{name: api, rate: lots}]", "limits: [", roomy + "access_log: no/such/folder/log"} {
		r.reload(bad)
		r.says(i+1, "the running config stays")
	}
	r.says(1, `noren.yaml:1: rate \"lots\": write an amount and a length of time`)
	r.expect("200 429", "/")
}

func TestNewNumbersApplyInTheMiddleOfAWindow(t *testing.T) {
	r := start(t, "limits: [{name: api, rate: 10/1m}]")
	r.expect(times(10, "200")+"429", "/")
	r.wait(10 * time.Second)
	r.reload("limits: [{name: api, rate: 20/1m}]")
	r.expect(times(10, "200")+"429", "/")
	r.reload("limits: [{name: api, rate: 5/1m}]")
	r.expectHeaders(r.expect("429", "/").Header, "X-RateLimit-Remaining: 0", "Retry-After: 60")
	r.wait(59 * time.Second)
	r.expect("429", "/")
	r.wait(time.Second)
	r.expect("200", "/")
}

func TestAChangedFileIsPickedUpHoweverItIsSaved(t *testing.T) {
	r := newRig(t)
	r.upstream.Start()
	version := func(n int) string { return r.completed(fmt.Sprintf("limits: [{name: api, rate: %d/s}]", 100+n)) }
	// Kubernetes mounts a ConfigMap as a link through ..data, and swaps that link.
	mount := func(folder, content string) {
		r.must(os.Mkdir(r.path(folder), 0o700))
		r.write(folder+"/noren.yaml", content)
		r.must(os.Symlink(folder, r.path("..data_tmp")))
		r.must(os.Rename(r.path("..data_tmp"), r.path("..data")))
	}
	mount("..first", version(0))
	r.must(os.Symlink("..data/noren.yaml", r.path("noren.yaml")))
	r.run()

	for i, save := range []func(content string){
		func(content string) { mount("..second", content) },
		func(content string) { mount("..third", content) },
		func(content string) { r.write("noren.yaml", content) },
		func(content string) {
			r.write("noren.yaml.swp", content)
			r.must(os.Rename(r.path("noren.yaml.swp"), r.path("noren.yaml")))
		},
		func(content string) {
			r.must(os.Remove(r.path("noren.yaml")))
			r.says(1, "no such file")
			r.write("noren.yaml", content)
		},
	} {
		save(version(i + 1))
		r.says(i+1, "Reloaded")
		r.expectHeaders(r.send("/").Header, fmt.Sprint("X-RateLimit-Limit: ", 101+i))
	}
}

func TestAClientsFileIsWatchedToo(t *testing.T) {
	r := newRig(t)
	r.write("clients.yaml", "a: {keys: [key-a]}")
	r.start("clients: clients.yaml\nlimits: [{name: api, key: client, rate: 1/h, on_missing_key: reject}]")
	r.expect("200", "/", asA)
	r.write("clients.yaml", "a: {keys: [key-b]}\n")
	r.says(1, "Reloaded")
	r.expect("401", "/", asA)
	r.expect("429", "/", asB)
}

func TestAReloadReopensTheAccessLog(t *testing.T) {
	r := start(t, roomy+"access_log: access.log")
	holds := func(name, text string) func() bool {
		return func() bool { content, _ := os.ReadFile(r.path(name)); return strings.Contains(string(content), text) }
	}
	r.send("/before")
	r.eventually("the first line", holds("access.log", "/before"))
	r.must(os.Rename(r.path("access.log"), r.path("access.log.1")))
	r.server.Reload()
	r.send("/after")
	r.eventually("a line in the new file", holds("access.log", "/after"))
}

func TestASettingThatNeedsARestartSaysSo(t *testing.T) {
	r := start(t, roomy)
	r.reload(oneEach + "store: {max_memory: 1MB}")
	r.says(1, "The change to store takes effect at the next restart.")
	r.expect("200 429", "/")
}

func TestStoppingLetsRequestsFinish(t *testing.T) {
	r := newRig(t)
	release := make(chan struct{})
	r.handler = func(http.ResponseWriter, *http.Request) { <-release }
	r.start(roomy)
	var running sync.WaitGroup
	running.Go(func() { r.expect("200", "/") })
	r.eventually("the request", func() bool { return r.received.Load() == 1 })
	running.Go(r.stop)
	r.says(1, "Stopping")
	close(release)
	running.Wait()
	equal(r, "lines logged before the exit", strings.Count(r.access.String(), "\n"), 1)
}

func TestStoppingCutsOffWhatOutlastsTheTimeout(t *testing.T) {
	r := newRig(t)
	r.handler = echoSocket
	socket, _ := r.start(roomy + "shutdown_timeout: 50ms").openSocket()
	r.expectEcho(socket)

	// This caller sends without end and reads nothing, so both sides are stuck.
	deaf, _ := r.openSocket()
	go func() {
		for deaf.Write(t.Context(), websocket.MessageBinary, make([]byte, 30_000)) == nil { //nolint:revive // the condition is the work
		}
	}()
	r.stop()
	r.says(1, "Cutting off")
	if _, _, err := socket.Read(t.Context()); err == nil {
		t.Error("the WebSocket is still open")
	}
}
