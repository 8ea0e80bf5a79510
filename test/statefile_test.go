package test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// stateFiles is the content of a state file and of its write-ahead log.
type stateFiles struct{ database, log string }

func (r *rig) readState(path string) stateFiles {
	database, err := os.ReadFile(path)
	r.must(err)
	log, err := os.ReadFile(path + "-wal")
	if !os.IsNotExist(err) {
		r.must(err)
	}
	return stateFiles{string(database), string(log)}
}

func (r *rig) writeState(files stateFiles) {
	r.write("noren.db", files.database)
	if files.log != "" {
		r.write("noren.db-wal", files.log)
	}
}

func (r *rig) restart() {
	r.stop()
	r.run()
}

// crash starts the gateway again on its files as a kill would have left them.
func (r *rig) crash() {
	var files stateFiles
	r.eventually("the files to be at rest", func() bool {
		earlier := files
		files = r.readState(r.path("noren.db"))
		return files == earlier
	})
	r.stop()
	r.writeState(files)
	r.run()
}

func TestAStateFileOfFormat1OpensWhole(t *testing.T) {
	for name, secondRun := range map[string]int{"stopped.db": 0, "killed.db": 1} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.handler = func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, strings.Repeat("x", 1000)) }
			r.writeState(r.readState("testdata/format-1/" + name))
			text, err := os.ReadFile("testdata/format-1/noren.yaml")
			r.must(err)
			r.travelTo("2026-12-31T09:10:00Z")
			r.start(adminOnLoopback + string(text))
			r.eventually("the old counts to join the report", func() bool { return len(r.report("planned-quota", "")) > 0 })
			equal(r, "the old count", r.report("planned-quota", "")[0].Used, int64(2+secondRun))

			const free, pro = "X-API-Key: key-free", "X-API-Key: key-pro"
			leaves := func(n int, path string, headers ...string) {
				r.Helper()
				r.expect(times(n, "200")+"429", path, headers...)
			}
			leaves(3, "/sliding")
			leaves(3, "/fixed")
			leaves(3-secondRun, "/quota")
			leaves(3-secondRun, "/planned-quota", free)
			leaves(3, "/planned-rate", free)

			r.restart() // the rest have been migrated, but not touched
			leaves(3, "/token")
			leaves(3, "/leaky")
			leaves(3-secondRun, "/lifetime")
			leaves(3-secondRun, "/bandwidth")
			leaves(5-secondRun, "/planned-quota", pro)
			leaves(5, "/planned-rate", pro)
			leaves(0, "/ban")
			leaves(1-secondRun, "/ban", from("192.0.2.1"))
			leaves(0, "/quota")
		})
	}
}

func TestACorrectedClockThroughARestartAndACrash(t *testing.T) {
	const jump = 30 * 24 * time.Hour
	longestWait := map[string]time.Duration{"/short": 2 * time.Second, "/long": time.Hour, "/quota": 24 * time.Hour, "/ban": 2 * time.Hour}
	for name, startAgain := range map[string]func(*rig){"restart": (*rig).restart, "crash": (*rig).crash} {
		t.Run(name, func(t *testing.T) {
			r := start(t, adminOnLoopback+proxied+`limits:
  - {name: short, match: {path: /short}, rate: 1/2s}
  - {name: long, match: {path: /long}, rate: 1/1h}
  - {name: quota, match: {path: /quota}, quota: 1/day}
  - {name: ban, match: {path: /ban}, rate: 1/1s, ban: 2h}`)
			untouched := from("192.0.2.1")
			for path := range longestWait {
				r.expect("200 429", path, untouched)
			}
			r.wait(jump)
			for path := range longestWait {
				r.expect("200 429", path)
			}
			r.wait(-jump)
			r.actOnKey("reset", "long", "192.0.2.2") // is answered once all is saved
			startAgain(r)

			for path, longest := range longestWait {
				if path == "/short" && name == "crash" {
					r.expect("200", path) // a crash forgets it
				} else if path != "/short" {
					equal(r, "the untouched key's wait at "+path, r.expect("429", path, untouched).retryAfter(), longest)
				}
				equal(r, "the wait at "+path, r.expect("429", path).retryAfter(), longest)
			}
			r.wait(24 * time.Hour)
			for path := range longestWait {
				r.expect("200", path)
			}
		})
	}
}

func TestAReplacedStateFileIsNoticedAndKeptAside(t *testing.T) {
	r := start(t, "limits: [{name: q, quota: 3/month}]")
	r.expect("200 200", "/")
	r.write("other", "somebody's file")
	r.must(os.Rename(r.path("other"), r.path("noren.db")))
	r.says(1, "noren.db was replaced")

	kept, err := filepath.Glob(r.path("noren.db-found-*"))
	r.must(err)
	equal(r, "files kept aside", len(kept), 1)
	r.says(1, filepath.Base(kept[0]))
	equal(r, "its content", r.readState(kept[0]).database, "somebody's file")
	r.crash()
	r.expect("200 429", "/")
}

func TestAStateFileDeletedJustBeforeAStopLosesNothing(t *testing.T) {
	r := start(t, "limits: [{name: q, quota: 3/month}]")
	r.expect("200 200", "/")
	r.must(os.Remove(r.path("noren.db")))
	r.restart()
	r.says(1, "noren.db was deleted or moved")
	r.expect("200 429", "/")
}
