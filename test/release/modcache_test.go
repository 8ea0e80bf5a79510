package release

import (
	"context"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/noren/noren/internal/norentest"
)

// moduleCache stands in for the user's. The tests make up versions of noren, and
// go notes one in the cache even when it only stamps a binary.
var moduleCache string

func TestMain(m *testing.M) {
	var err error
	if moduleCache, err = os.MkdirTemp("", "noren-modules"); err != nil {
		log.Fatal(err)
	}
	norentest.Main(m)
	clean := exec.CommandContext(context.Background(), "go", "clean", "-modcache") // its files are read-only
	clean.Env = append(os.Environ(), "GOMODCACHE="+moduleCache)
	if output, err := clean.CombinedOutput(); err != nil {
		log.Fatalf("removing %s: %v\n%s", moduleCache, err, output)
	}
}

// withOwnModuleCache makes go fetch noren from the repository in s by git, and
// other modules from the user's cache, so that no build uses the network.
func (s shell) withOwnModuleCache() shell {
	s.Helper()
	s.run("go", "mod", "download")
	downloads := filepath.Join(s.run("go", "env", "GOMODCACHE"), "cache", "download")
	s.Cleanup(func() {
		if leaked, _ := filepath.Glob(filepath.Join(downloads, module, "@v", "*"+committedInVersion+"*")); leaked != nil {
			s.Errorf("made-up versions are in the user's module cache: %v", leaked)
		}
	})
	return s.with(
		"GOMODCACHE="+moduleCache, "GOPROXY=file://"+downloads, "GONOPROXY="+module, "GOSUMDB=off", "GOWORK=off",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+s.dir+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
	)
}
