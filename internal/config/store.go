package config

import (
	"strings"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
)

func (rd *reader) readStore(v value) {
	s := v.settings(storeSettings)
	parseInto(&rd.Store.MaxMemory, s["max_memory"], parseSize)
	if rd.Store.MaxMemory < noren.MinMaxBytes {
		s["max_memory"].reject("it must be at least 256KB")
	}
	if s["redis"].present() {
		rd.readRedisStore(s)
	} else {
		rd.readLocalStore(s)
	}
}

func (rd *reader) readLocalStore(s settings) {
	for _, setting := range s.given("prefix", "timeout", "wait", "nodes") {
		setting.failf("%s has no effect without store.redis", setting.label)
	}
	var path string
	if !parseInto(&path, s["path"], parseNonEmpty) {
		return
	}
	if strings.EqualFold(path, "none") || strings.EqualFold(path, "off") {
		rd.Store.Path = ""
	} else {
		rd.Store.Path, _ = s["path"].path()
	}
}

func (rd *reader) readRedisStore(s settings) {
	rd.Store.Path = ""
	rd.Store.Redis = readRedis(s["redis"].asSecret())
	parseInto(&rd.Store.Timeout, s["timeout"], ParseDuration)
	parseInto(&rd.Store.Wait, s["wait"], ParseDuration)
	parseInto(&rd.Store.Nodes, s["nodes"], intBetween(1, 10_000))
	parseInto(&rd.Store.Prefix, s["prefix"], parseName)
	if strings.ContainsAny(rd.Store.Prefix, "{}") {
		s["prefix"].reject("it cannot hold braces, which choose a cluster's slot")
	}
	if path := s["path"]; path.present() {
		path.failf("path has no effect with store.redis, which keeps the counts; remove it")
	}
}

var scopes = map[string]noren.Scope{"shared": noren.Shared, "node": noren.PerNode, "split": noren.Split}

var parseScope = oneOf(scopes)

var storeErrorChoices = map[string]noren.OnStoreError{
	"local":  noren.LocalOnError,
	"allow":  noren.AllowOnError,
	"refuse": noren.RefuseOnError,
}

var parseOnStoreError = oneOf(storeErrorChoices)

// readScope reads how gateways share a limit, and what they do when they cannot.
func (rd *reader) readScope(limit *rule.Limit, s settings) {
	parseInto(&limit.Scope, s["scope"], parseScope)
	parseInto(&limit.OnStoreError, s["on_store_error"], parseOnStoreError)
	switch {
	case rd.Store.Redis == nil:
		for _, setting := range s.given("scope", "on_store_error") {
			setting.failf("%s has no effect without store.redis", setting.label)
		}
	case limit.Scope == noren.Shared:
		return
	case s["on_store_error"].present():
		s["on_store_error"].failf("on_store_error has no effect on a limit that each gateway counts alone; remove it")
	case len(s.given("quota", "bandwidth", "ban")) > 0:
		s["scope"].failf("a quota or a ban outside Redis would be lost at a restart; remove scope")
	}
}
