package nginx

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A zone is a limit_req_zone or a limit_conn_zone.
type zone struct {
	*directive
	zoneName string
	requests int      // in each unit of time; 0 for a limit_conn_zone
	unit     string   // "s" or "m"
	key      *zoneKey // nil until a limit needs it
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
		default:
			t.addGap(d, "%s: %s is not translated", d.name, arg)
		}
	}
	z.requests, z.unit = parseRate(rate)

	keyComesFirst := key == d.arg(0)
	hasOwnName := z.zoneName != "" && t.zones[z.zoneName] == nil
	hasRate := z.requests > 0
	needsRate := d.name == "limit_req_zone"
	if !keyComesFirst || !hasOwnName || hasRate != needsRate {
		t.addGap(d, "%s: it needs a key, then a zone of its own and, for requests, a rate such as 10r/s", d)
		return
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
