package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/norentest"
)

func TestMain(m *testing.M) { norentest.Main(m) }

// read returns the content of each file in the checkout that matches a pattern.
func read(t *testing.T, patterns ...string) (contents []string) {
	t.Helper()
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(filepath.Join(norentest.Checkout(t), pattern))
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			contents = append(contents, string(content))
		}
	}
	return contents
}

// blocks returns the manual's code blocks in one language.
func blocks(t *testing.T, language string) (found []string) {
	t.Helper()
	for _, page := range read(t, "docs/*.md", "*.md") {
		for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
			found = append(found, block[1])
		}
	}
	if len(found) == 0 {
		t.Fatalf("no %s blocks", language)
	}
	return found
}

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = norentest.Checkout(t)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Errorf("%s %v: %v\n%s", name, args, err, output)
	}
	return string(output)
}

// skipIfShort skips a test that runs programs other than the go command and noren.
func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short: it needs curl, Python or Node.js")
	}
}

func TestEveryConfigIsValid(t *testing.T) {
	configs := blocks(t, "yaml")
	configs = append(configs, read(t, "examples/*.yaml")...)
	path := filepath.Join(norentest.Checkout(t), "examples", "noren.yaml")
	for _, text := range configs {
		for _, variable := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllStringSubmatch(text, -1) {
			t.Setenv(variable[1], "a-secret-that-is-long-enough-for-"+variable[1])
		}
		t.Setenv("HOOK_SECRET", "whsec_YSBzZWNyZXQgb25seSBmb3IgdGhlc2UgdGVzdHM=")
		// A fragment may leave out what every config needs.
		for setting, value := range map[string]string{"upstream": "http://127.0.0.1:9001", "limits": "[]"} {
			if !strings.Contains("\n"+text, "\n"+setting+":") {
				text += setting + ": " + value + "\n"
			}
		}
		if _, err := config.Parse(path, []byte(text)); err != nil {
			t.Errorf("%v\nin:\n%s", err, text)
		}
	}
}

func TestEveryCommandPrintsWhatIsShown(t *testing.T) {
	binary := norentest.Binary(t)
	t.Setenv("OPENAI_KEY", "a-secret")
	t.Setenv("ANTHROPIC_KEY", "a-secret")
	for _, block := range blocks(t, "console") {
		command, want, _ := strings.Cut(strings.TrimPrefix(block, "$ noren "), "\n")
		if diff := cmp.Diff(want, run(t, binary, strings.Fields(command)...)); diff != "" {
			t.Errorf("noren %s (-shown +printed):\n%s", command, diff)
		}
	}
}

func TestEveryProgramPrintsWhatItsCommentSays(t *testing.T) {
	skipIfShort(t)
	// Compiled as by "make build", the dependencies are in the build cache already.
	t.Setenv("CGO_ENABLED", "0")
	for _, program := range blocks(t, "go") {
		if strings.Contains(program, `"API"`) {
			refuseOnce(t)
		}
		path := filepath.Join(t.TempDir(), "main.go")
		if err := os.WriteFile(path, []byte(program), 0o600); err != nil {
			t.Fatal(err)
		}
		if output := run(t, "go", "run", "-trimpath", path); output == "" || !strings.Contains(program, "// "+output) {
			t.Errorf("printed %q:\n%s", output, program)
		}
	}
}
