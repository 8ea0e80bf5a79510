package manual

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

// A shell runs the manual's commands in an empty folder, with noren on its PATH.
type shell struct {
	*testing.T
	dir, binary string
}

func (s shell) must(err error) {
	if err != nil {
		s.Helper()
		s.Fatal(err)
	}
}

func (s shell) write(name, text string) {
	s.must(os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s shell) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "PATH="+filepath.Dir(s.binary)+":"+os.Getenv("PATH"))
	return cmd
}

func (s shell) expect(script, want string) {
	s.Helper()
	if output, err := s.command(script).CombinedOutput(); err != nil || !strings.Contains(string(output), want) {
		s.Errorf("%s\ngot %v, and want %q in:\n%s", script, err, want, output)
	}
}

// start runs a command until the test ends, and returns what the pattern's group
// first finds in its output.
func (s shell) start(command, pattern string) string {
	cmd := s.command("exec " + strings.Replace(strings.TrimSpace(command), "go run ./cmd/noren", "noren", 1) + " --listen 127.0.0.1:0")
	process := norentest.Start(s, cmd)
	wanted := regexp.MustCompile(pattern)
	for {
		line := process.ReadUntil("\n")
		if found := wanted.FindStringSubmatch(line); found != nil {
			return found[1]
		}
	}
}

// serve runs a command until the test ends, and returns once it listens on the port.
func (s shell) serve(command, port string) {
	norentest.Start(s, s.command("exec env "+command))
	redistest.Eventually(s, command+" listens", func() bool {
		conn, err := new(net.Dialer).DialContext(s.Context(), "tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
}

func (s shell) upstream() string {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	s.Cleanup(api.Close)
	return api.URL
}

// trials say, by the start of a block, how it is tried. Only addresses and paths
// are replaced.
var trials = map[string]func(s shell, block string){
	"go run ./cmd/noren serve": func(s shell, block string) {
		gateway := s.start(strings.Replace(block, "http://127.0.0.1:9001", s.upstream(), 1), `Listening on (http\S+)`)
		s.expect("curl -s -w ' %{http_code}\n' '"+gateway+"/[1-101]' | grep -c 'hello 200'", "100\n")
	},
	"go run ./cmd/noren demo": func(s shell, block string) {
		s.expect("curl -s "+s.start(strings.TrimSpace(block)+" --admin 127.0.0.1:0", `curl -i (http\S+)`), `"hello"`)
	},
	// Running it would run these tests again, so make only prints its commands.
	"make test": func(s shell, block string) {
		s.dir = norentest.Checkout(s)
		s.expect(strings.TrimSpace(block)+" --dry-run", "go test -race")
	},
	"python3 -m http.server": func(s shell, block string) {
		port := redistest.FreePort()
		s.serve(strings.Replace(block, "9001", port, 1), port)
		s.expect("curl -s -o /dev/null -w '%{http_code}' http://127.0.0.1:"+port, "200")
	},
	"noren import": func(s shell, block string) {
		examples := filepath.Join(norentest.Checkout(s), "examples")
		s.must(os.Symlink(examples, filepath.Join(s.dir, "examples")))
		s.expect(strings.Replace(block, "/etc/nginx/", "examples/import/", 1), "The config is valid.")
	},
	"noren replay": func(s shell, block string) {
		s.write("noren.yaml", "upstream: http://127.0.0.1:9001\nlimits: [{name: key, key: 'header:X-API-Key', rate: 1/1m}]")
		s.write("access.log", strings.Repeat(`192.0.2.1 1893456000.123 "GET / HTTP/1.1" 200 0.004 some-key`+"\n", 4))
		s.expect(block, "1 passed, 0 delayed, 3 refused")
	},
	"noren usage": func(s shell, block string) {
		config := "upstream: " + s.upstream() + "\nclients: {acme: {keys: [acme-key]}}\nlimits:\n" +
			"- {name: monthly, key: client, quota: 500/month}\n- {name: failed-logins, rate: 5/1m}\nadmin: {listen: '%s'}"
		s.write("served.yaml", fmt.Sprintf(config, "127.0.0.1:0"))
		s.write("noren.yaml", fmt.Sprintf(config, s.start("noren serve -c served.yaml", `(?i)(?:admin|dashboard).*http://([\d.:]+)`)))
		s.expect(block, "500")
	},
	"noren report":    billingRecipe("acme  pro"),
	"noren grant":     billingRecipe("hobby (plan free) has used 0 of 15000"),
	"echo demo-key-1": billingRecipe("Blocked key sha256:"),
	"noren block":     billingRecipe("client hobby\nip 203.0.113.0/24 until"),
}

// billingRecipe tries a block against the config that the guide to plans opens with,
// after it has served one request.
func billingRecipe(want string) func(shell, string) {
	return func(s shell, block string) {
		example := codeBlock.FindStringSubmatch(quickStarts(s.T)["plans.md"])[2]
		admin := "admin: {listen: '127.0.0.1:" + redistest.FreePort() + "'}"
		s.write("noren.yaml", strings.NewReplacer("http://127.0.0.1:9001", s.upstream(), "admin: {}", admin).Replace(example))
		gateway := s.start("noren serve", `Listening on (http\S+)`)
		s.expect("curl -s -H 'X-API-Key: demo-key-1' "+gateway, "hello")
		s.expect(block, want)
	}
}

// needsAHost matches the commands that would change the machine, or need an engine or
// a cluster. test/release runs what they would start, and install.md says so.
var needsAHost = regexp.MustCompile(`^(sudo|docker|kubectl) `)

func TestEveryShellBlockWorks(t *testing.T) {
	skipIfShort(t)
	binary := norentest.Binary(t)
	inQuickStarts := strings.Join(slices.Collect(maps.Values(quickStarts(t))), "")
	for _, block := range blocks(t, "sh") {
		if strings.Contains(inQuickStarts, "```sh\n"+block+"```") {
			continue // TestEveryQuickStartWorksAsWritten runs it
		}
		if needsAHost.MatchString(block) {
			t.Logf("left to test/release:\n%s", block)
			continue
		}
		tried := strings.Contains(block, `"$API"`) // by TestEveryWayOfCallingWaitsAndGetsIn
		for start, try := range trials {
			if strings.HasPrefix(block, start) {
				tried = true
				t.Run(start, func(t *testing.T) { try(shell{t, t.TempDir(), binary}, block) })
			}
		}
		if !tried {
			t.Errorf("no test runs:\n%s", block)
		}
	}
}
