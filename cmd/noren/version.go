package main

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version, and what it was built from",
		Example: "  noren version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "noren", version())
			return err
		},
	}
}

func version() string {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		build = &debug.BuildInfo{}
	}
	number := cmp.Or(build.Main.Version, "(devel)")
	return fmt.Sprintf("%s %s %s/%s\n%s", number, runtime.Version(), runtime.GOOS, runtime.GOARCH, describeSource(build))
}

// pseudoVersion matches the time and commit in the version of an untagged module.
var pseudoVersion = regexp.MustCompile(`[-.](\d{14})-([0-9a-f]{12})$`)

// describeSource says which code a binary was built from. Go records the commit
// only for a build in a checkout. After "go install MODULE@VERSION", the commit is
// taken from the version, if that names one.
func describeSource(build *debug.BuildInfo) string {
	settings := map[string]string{}
	for _, setting := range build.Settings {
		settings[setting.Key] = setting.Value
	}
	if commit := settings["vcs.revision"]; commit != "" {
		return describeCommit(commit, settings["vcs.time"], settings["vcs.modified"] == "true")
	}
	if parts := pseudoVersion.FindStringSubmatch(build.Main.Version); parts != nil {
		if committed, err := time.Parse("20060102150405", parts[1]); err == nil {
			return describeCommit(parts[2], committed.Format(time.RFC3339), false)
		}
	}
	if build.Main.Sum != "" {
		return "Built from the module with checksum " + build.Main.Sum + ", unmodified."
	}
	return "The build recorded no commit. In a clone, go build -buildvcs=true does."
}

func describeCommit(commit, committed string, modified bool) string {
	state := "unmodified"
	if modified {
		state = "with uncommitted changes"
	}
	return fmt.Sprintf("Built from commit %s of %s, %s.", commit, committed, state)
}
