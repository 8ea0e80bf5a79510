package release

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/noren/noren/internal/norentest"
)

const module = "github.com/noren/noren"

// A shell runs commands in one folder, with additions to the environment.
type shell struct {
	*testing.T
	dir string
	env []string
}

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s shell) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), name, args...)
	cmd.Dir = s.dir
	// A git hook that runs the tests must not point their git at the checkout.
	inherited := slices.DeleteFunc(cmd.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "GIT_") })
	cmd.Env = slices.Concat(inherited, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}, s.env)
	return cmd
}

// run returns the output of a command that must succeed.
func (s shell) run(name string, args ...string) string {
	s.Helper()
	var stderr bytes.Buffer
	cmd := s.command(name, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		s.Fatalf("%s %v: %v\n%s%s", name, args, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// A source is a new git repository whose one commit is the working tree.
type source struct {
	shell
	commit string
}

const committed, committedInVersion = "2020-03-01T12:00:05Z", "20200301120005"

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short: building a release is slow, and may download tools")
	}
}

func newSource(t *testing.T) source {
	t.Helper()
	skipIfShort(t)
	s := shell{T: t, dir: t.TempDir()}
	copyWorkingTree(t, s.dir)
	s.run("git", "init", "--quiet")
	s.run("git", "add", "--all")
	s.with("GIT_COMMITTER_DATE="+committed).run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message=test")
	return source{s.withOwnModuleCache(), s.run("git", "rev-parse", "HEAD")}
}

func copyWorkingTree(t *testing.T, to string) {
	t.Helper()
	checkout := norentest.Checkout(t)
	err := fs.WalkDir(os.DirFS(checkout), ".", func(path string, entry fs.DirEntry, err error) error {
		unwanted := slices.Contains([]string{".git", ".tools", "dist", "noren"}, path)
		switch {
		case err != nil:
			return err
		case unwanted && entry.IsDir():
			return fs.SkipDir
		case unwanted || !entry.Type().IsRegular():
			return nil
		}
		info, err := entry.Info()
		if err == nil {
			write(t, filepath.Join(to, path), read(t, filepath.Join(checkout, path)), info.Mode())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// expectBuiltFrom checks what a binary says about its origin.
func expectBuiltFrom(t *testing.T, binary, commit string) {
	t.Helper()
	expectText(t, shell{T: t}.run(binary, "version"), "Built from commit "+commit+" of "+committed+", unmodified.")
}
