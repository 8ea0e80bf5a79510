package logread

import (
	"regexp"
	"strings"
)

const (
	isoStamp    = `\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:?\d\d)`
	syslogStamp = `[A-Z][a-z]{2} +\d\d? [\d:.]+`
	colour      = `(\x1b\[[\d;]*m)?`
)

// prefixes are what the collectors of logs put before a line.
var prefixes = regexp.MustCompile(`^(` + strings.Join([]string{
	isoStamp + ` (stdout|stderr) [FP] `,                                            // a container runtime
	`(<\d+>)?(` + syslogStamp + `|` + isoStamp + `) (\S+ )?[\w./-]+(\[\d+\])?:\s+`, // syslog
	`<\d+>1 (\S+ ){5}(-|(\[[^\]]*\])+) `,                                           // syslog, as in RFC 5424
	`(<\d+>)?[\w./-]+\[\d+\]: `,                                                    // a process's tag alone
	`<\d>`,                                                                         // a priority, for systemd
	colour + `[\w.@-]+ +\| ?` + colour,                                             // docker compose logs
	`\[pod/[^\] ]+\] `,                                                             // kubectl logs --prefix
	isoStamp + `\s`,                                                                // either of them with --timestamps
}, "|") + `)`)

// peel takes one wrapper off a line, and reports whether it had one.
func peel(line string) (inner string, isWrapped bool) {
	if !strings.HasPrefix(line, "{") {
		prefix := prefixes.FindString(line)
		return strings.TrimSpace(line[len(prefix):]), prefix != ""
	}
	members, _ := flatten(line)
	for _, m := range members {
		if holdsLine(m) {
			return strings.TrimSpace(m.value), true
		}
	}
	return "", false
}

// holdsLine reports whether a member of a JSON object is a line that the object wraps.
func holdsLine(m member) bool {
	switch m.name {
	case "log", "MESSAGE", "textPayload": // Docker, journalctl, Google Cloud
		return true
	case "message": // CloudWatch; but an application's own lines have one too
		return strings.HasPrefix(m.value, "{") || strings.Contains(m.value, " HTTP/")
	default:
		return false
	}
}
