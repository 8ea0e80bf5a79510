package server

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/diagnostics/spool"
)

// openLogs spools both logs, so that a reader that stalls never stalls traffic.
func (s *Server) openLogs() {
	s.stderr = spool.Quiet(s.options.Stderr)
	s.log = diagnostics.New(s.stderr)

	var unreported int
	var reportedAt time.Time
	s.accessLog = spool.New(spool.NopCloser(io.Discard), func(lines int, cause error) {
		unreported += lines
		if time.Since(reportedAt) < warningInterval {
			return
		}
		if cause == nil {
			cause = errors.New("its reader is too slow")
		}
		s.log.Warn("The access log lost "+config.Plural(int64(unreported), "line")+".", "cause", cause)
		unreported = 0
		reportedAt = time.Now()
	})
}

func (s *Server) openAccessLog(where string) error {
	if where == config.LogToStdout || where == config.LogOff {
		s.accessLog.Redirect(spool.NopCloser(s.options.Stdout))
		return nil
	}
	file, err := os.OpenFile(where, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return fmt.Errorf("cannot open the access log %s: %w", where, errors.Unwrap(err))
	}
	s.accessLog.Redirect(file)
	return nil
}

func (s *Server) closeLogs() {
	s.accessLog.Close()
	s.stderr.Close()
}

func (s *Server) logAddresses() {
	if url := s.AdminURL(); url != "" {
		s.log.Info("The dashboard, metrics and probes are at " + url)
	}
	if url := s.ForwardAuthURL(); url != "" {
		s.log.Info("Answering forward_auth on " + url + " with " + describeRules(s.initial) + ".")
	}
	if url := s.URL(); url != "" {
		s.log.Info("Listening on " + url + " with " + describeRules(s.initial) + ".")
	}
}

func describeRules(c *config.Config) string {
	text := config.Plural(int64(len(c.Limits)), "limit")
	if c.DryRun {
		text += ", as a dry run"
	}
	return text
}
