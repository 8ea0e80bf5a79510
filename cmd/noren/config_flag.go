package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
)

const defaultConfig = "noren.yaml"

// A configFlag is the -c flag of a command.
type configFlag struct{ path string }

func (f *configFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.path, "config", "c", defaultConfig, "the config `file`")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml")
}

func (f *configFlag) load() (*config.Config, error) { return config.Load(f.path) }

// checkArgs explains two common mistakes: naming the config without -c, and
// running the command in a folder that has no config.
func (f *configFlag) checkArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments; to name a config, write %[1]s -c %s", cmd.CommandPath(), args[0])
	}
	given := cmd.Flags().Changed
	if given("config") || given("upstream") || given("rate") {
		return nil
	}
	if _, err := os.Stat(f.path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no %s here; name a config with -c FILE, or see %s --help", defaultConfig, cmd.CommandPath())
	}
	return nil
}
