package server

import (
	"context"
	"slices"
	"time"

	"github.com/noren/noren/internal/background"
	"github.com/noren/noren/internal/config"
)

const watchInterval = 200 * time.Millisecond

// watch reloads once a file has changed and then held still, so that one being
// written is not read halfway.
//
// It polls. That sees renames, swapped links, bind mounts and network drives
// alike, whereas a watch on the folder would miss some of them and would wake
// for every write to a log or state file beside the config.
func (s *Server) watch(ctx context.Context) {
	var previous []config.File
	background.RunEvery(ctx, watchInterval, func() {
		loaded := *s.watched.Load()
		current := make([]config.File, len(loaded))
		for i, file := range loaded {
			current[i] = config.Stat(file.Path)
		}
		changed := !slices.EqualFunc(current, loaded, config.File.Same)
		stable := slices.EqualFunc(current, previous, config.File.Same)
		if changed && stable {
			s.Reload()
		}
		previous = current
	})
}
