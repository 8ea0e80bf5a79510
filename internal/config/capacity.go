package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
	"github.com/noren/noren/internal/upstream"
)

const (
	maxConcurrency  = 1_000_000
	maxCapacityWait = time.Minute
)

// readCapacities gives each backend a capacity: its route's, else a copy of the top-level
// one. Routes to the same servers are one backend. It must run after the routes are read.
func (rd *reader) readCapacities(top value, forMiddleware bool) {
	usual := rd.readCapacity(top)
	if forMiddleware {
		rd.giveAllRoutes(usual)
		return
	}
	if top.present() && !rd.mentionsUpstream() && rd.top["forward_auth"].present() {
		top.failf("capacity needs the response, which forward_auth never sees; remove it, or add an upstream")
	}

	chosen := map[string]*rule.Capacity{} // by backend; nil for off
	if rd.Upstream != nil {
		chosen[backendName(rd.Upstream)] = usual
	}
	for _, route := range rd.Routes {
		own := rd.routeSettings[route]["capacity"]
		if !own.present() {
			continue
		}
		name := backendName(route.Upstream)
		if _, isTaken := chosen[name]; isTaken {
			own.failf("this route's upstream is also the top-level one or an earlier route's, and has one capacity; set it there, and use its except for requests that need no slot")
		}
		chosen[name] = rd.readCapacity(own)
	}

	add := func(route *match.Route, urls []*url.URL) {
		c, isChosen := chosen[backendName(urls)]
		if !isChosen {
			c = usual
		}
		rd.addToBackend(route, backendName(urls), c)
	}
	if rd.Upstream != nil {
		add(nil, rd.Upstream)
	}
	for _, route := range rd.Routes {
		add(&route.Route, route.Upstream)
	}
}

func (rd *reader) giveAllRoutes(c *rule.Capacity) {
	rd.addToBackend(nil, rule.HandlerBackend, c)
	for _, route := range rd.Routes {
		rd.addToBackend(&route.Route, rule.HandlerBackend, c)
	}
}

func (rd *reader) addToBackend(route *match.Route, backend string, described *rule.Capacity) {
	if described == nil {
		return
	}
	i := slices.IndexFunc(rd.Capacities, func(c *rule.Capacity) bool { return c.Backend == backend })
	if i < 0 {
		c := *described
		c.Backend = backend
		i = len(rd.Capacities)
		rd.Capacities = append(rd.Capacities, &c)
	}
	rd.Capacities[i].Routes = append(rd.Capacities[i].Routes, route)
}

// backendName is the same however the replicas are ordered, and with or without a default port.
func backendName(urls []*url.URL) string {
	var origins []string
	for _, u := range urls {
		origins = append(origins, strings.TrimSuffix(upstream.Origin(u), defaultPorts[u.Scheme]))
	}
	slices.Sort(origins)
	return strings.Join(origins, ", ")
}

// readCapacity returns nil if there is none, or if it is off.
func (rd *reader) readCapacity(v value) *rule.Capacity {
	if !v.present() {
		return nil
	}
	c := &rule.Capacity{Wait: rule.DefaultCapacityWait}
	if v.isScalar() {
		if text, _ := v.text(); slices.Contains([]string{"off", "false", "none"}, strings.ToLower(text)) {
			return nil
		}
		parseInto(&c.Concurrency, v, parseConcurrency)
		return c
	}

	s := v.settings(capacitySettings)
	parseInto(&c.Concurrency, s["concurrency"], parseConcurrency)
	parseInto(&c.Wait, s["wait"], parseCapacityWait)
	parseInto(&c.DryRun, s["dry_run"], parseBool)
	c.Except = rd.readConditions(s["except"], capacityConditionFields)
	c.Weights = rd.readWeights(s["weights"])

	keyed := new(rule.Rule)
	rd.readKey(keyed, s["key"])
	c.Key = keyed.Key
	if !c.Key.NamesCaller() {
		s["key"].failf("key: a fair share is a caller's, so name who asks, such as client, group, user or ip")
	}
	return c
}

// parseConcurrency returns 0 for auto.
func parseConcurrency(text string) (int, error) {
	if strings.EqualFold(text, "auto") {
		return 0, nil
	}
	n, err := intBetween(1, maxConcurrency)(text)
	if err != nil {
		return 0, errors.New("write auto, or how many requests the backend can work on at once, from 1 to 1,000,000")
	}
	return n, nil
}

func parseCapacityWait(text string) (time.Duration, error) {
	wait, err := ParseDuration(text)
	if err == nil && wait > maxCapacityWait {
		err = errors.New("the most is 1m")
	}
	return wait, err
}

func (rd *reader) readWeights(v value) map[string]float64 {
	weights := map[string]float64{}
	rd.readByPlan(v, func(plan string, entry value) {
		var weight float64
		parseInto(&weight, entry, parseWeight)
		weights[plan] = weight
	})
	return weights
}

func parseWeight(text string) (float64, error) {
	weight, err := strconv.ParseFloat(text, 64)
	if err == nil && weight >= rule.MinWeight && weight <= rule.MaxWeight {
		return weight, nil
	}
	return 0, errors.New("a weight is a number from 0.001 to 1000")
}

// DescribeCapacity says what c does, in sentences without their full stops.
func DescribeCapacity(c *rule.Capacity) []string {
	lines := []string{"Finds by itself how many requests the backend can work on at once"}
	if c.Concurrency > 0 {
		lines[0] = "Lets the backend work on " + Plural(int64(c.Concurrency), "request") + " at once"
	}
	lines = append(lines, fmt.Sprintf("A request that finds no free slot waits up to %s, and then gets 503", describeDuration(c.Wait)))

	who := "Each client or user"
	if len(c.Key) > 0 {
		who = c.Key.Describe()
	}
	lines = append(lines, who+" gets a fair share")
	if len(c.Key) == 0 || slices.ContainsFunc(c.Key, key.Part.Optional) {
		lines[len(lines)-1] += ", and all other callers one together"
	}
	if len(c.Weights) > 0 {
		var weights []string
		for _, plan := range slices.Sorted(maps.Keys(c.Weights)) {
			weights = append(weights, fmt.Sprintf("%g on plan %s", c.Weights[plan], plan))
		}
		lines = append(lines, "A share's weight is "+strings.Join(weights, ", ")+", and otherwise 1")
	}
	if len(c.Except) > 0 {
		lines = append(lines, "Except "+describeConditions(c.Except))
	}
	return lines
}

// DescribeSlot says in one line what a request that needs a slot of c meets with.
func DescribeSlot(c *rule.Capacity, share rule.Share) string {
	slot := "a slot"
	if c.Concurrency > 0 {
		slot = "a slot (of " + strconv.Itoa(c.Concurrency) + ")"
	}
	who := share.Shown
	if share.IsAnonymous {
		who += ", among the callers without an identity"
	}
	verb := "Waits"
	if c.DryRun {
		verb = "A dry run. Would wait"
	}
	return fmt.Sprintf("%s up to %s for %s, as %s, with weight %g.", verb, describeDuration(c.Wait), slot, who, share.Weight)
}

func (c *Config) describeCapacities(text *strings.Builder) {
	for _, capacity := range c.Capacities {
		fmt.Fprintf(text, "\nThe capacity of %s\n", capacity.Backend)
		for _, sentence := range DescribeCapacity(capacity) {
			fmt.Fprintf(text, "  %s.\n", sentence)
		}
		if capacity.DryRun || c.DryRun {
			text.WriteString("  It is a dry run: no request waits or is shed.\n")
		}
	}
}
