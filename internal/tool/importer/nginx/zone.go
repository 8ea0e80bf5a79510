package nginx

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

// A zone is a limit_req_zone or a limit_conn_zone.
type zone struct {
	*directive
	zoneName string
	requests int      // in each unit of time; 0 for a limit_conn_zone
	unit     string   // "s" or "m"
	key      *zoneKey // nil until a limit needs it
	problem  string   // why its limits are lost, if they are
}

func (t *translator) readZone(d *directive) {
	z := &zone{directive: d}
	var key, rate string
	for _, arg := range d.args {
		name, value, _ := strings.Cut(arg, "=")
		switch {
		case name == "zone":
			z.zoneName, _, _ = strings.Cut(value, ":") // the zone's size follows
		case name == "rate":
			rate = value
		case key == "":
			key = arg
		case arg == "sync":
			t.noteAs(importer.Changed, d, arg, "noren's gateways count together only with a Redis store")
		default:
			z.problem = "has the unknown argument " + importer.Excerpt(arg)
		}
	}
	z.requests, z.unit = parseRate(rate)

	hasRate := z.requests > 0
	needsRate := d.name == "limit_req_zone"
	if key != d.arg(0) || hasRate != needsRate {
		z.problem = "needs a key, then a name and, for requests, a rate such as 10r/s"
	}
	if earlier := t.zones[z.zoneName]; earlier != nil && earlier.String() != d.String() {
		z.problem = "has the name of the one at " + earlier.position()
	}
	t.zones[z.zoneName] = z
}

var ratePattern = regexp.MustCompile(`^(\d{1,9})(?:r/([sm]))?$`)

// parseRate reads a rate such as "10r/s". For anything else it returns 0 requests.
func parseRate(rate string) (requests int, unit string) {
	match := ratePattern.FindStringSubmatch(rate)
	if match == nil {
		return 0, ""
	}
	requests, _ = strconv.Atoi(match[1])
	return requests, cmp.Or(match[2], "s")
}

// roundingNote returns a comment if nginx does not keep the zone's rate exactly, and
// otherwise "". nginx stores a rate in thousandths of a request a second.
func (z *zone) roundingNote() string {
	thousandths := z.requests * 1000
	if z.unit != "m" || thousandths%60 == 0 {
		return ""
	}
	return fmt.Sprintf("nginx rounds this rate down; for its pace, write rate: %d/1000s.", thousandths/60)
}
