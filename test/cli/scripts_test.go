package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/noren/noren/internal/norentest"
)

func TestMain(m *testing.M) { norentest.Main(m) }

func TestScripts(t *testing.T) {
	t.Parallel()
	binary := norentest.Binary(t)
	busy := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(busy.Close)
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("PATH", filepath.Dir(binary)+string(os.PathListSeparator)+env.Getenv("PATH"))
		env.Setenv("BUSY", busy.Listener.Addr().String())
		return nil
	}})
}
