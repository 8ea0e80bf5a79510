package redisstore

import (
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"strings"
)

// A key is the prefix, the format that introduced its kind, a tag in braces and a
// name. Redis Cluster places a key by its tag.
//
//	1:{tag}:NAME        a counter
//	1:nodes             the nodes' heartbeats
//	2:{tag}:holds:NAME  a counter's slots and reservations; holds.lua names these
//	2:{tag}:call:ID     the receipt of a call
//	2:{tag}:usage:NAME, 2:{tag}:periods:NAME, 2:{tag}:grants:NAME, 2:{tag}:grant:NAME:ID and 2:{tag}:events
//	                    a counter's rows of usage, and what goes with them; see usage.lua
//	2:{tag}:note        a note
//	2:{blocks}:...      the blocks, and their version

// tagWithoutSlots is that of every call to a Redis that has no slots.
const tagWithoutSlots = "calls"

// counterKey tags a counter with a digest of its key, so that one caller's
// counters share a slot, and no caller chooses which.
func (s *Store) counterKey(name, key string) string {
	text := make([]byte, 0, 128)
	text = append(text, s.options.Prefix...)
	text = append(text, "1:{"...)
	text = appendTag(text, key)
	text = append(text, "}:"...)
	return string(append(text, name...))
}

const tagLength = 24

func appendTag(dst []byte, key string) []byte {
	digest := sha256.Sum256([]byte(key))
	return base64.RawURLEncoding.AppendEncode(dst, digest[:tagLength/4*3])
}

// taggedKey returns a key of format 2.
func (s *Store) taggedKey(tag, name string) string {
	return s.options.Prefix + "2:{" + tag + "}:" + name
}

// taggedPattern matches the keys of format 2 that have a name and a counter's tag.
func (s *Store) taggedPattern(name string) string {
	escape := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace
	return escape(s.options.Prefix) + "2:{" + strings.Repeat("?", tagLength) + "}:" + escape(name)
}

func (s *Store) outboxKey(tag string) string { return s.taggedKey(tag, "events") }

// probeKey names a counter that is nobody's. No configured name has a tab.
func (s *Store) probeKey(tag string) string { return s.options.Prefix + "1:{" + tag + "}:\tprobe" }

func (s *Store) nodesKey() string { return s.options.Prefix + "1:nodes" }

func (s *Store) newReceiptKey(tag string) string {
	number := strconv.FormatUint(s.callCount.Add(1), 36)
	return s.taggedKey(tag, "call:"+s.id+"-"+number)
}

// tagOf returns the text by which Redis Cluster places a key.
func tagOf(key string) string {
	_, rest, found := strings.Cut(key, "{")
	if !found {
		return key
	}
	tag, _, _ := strings.Cut(rest, "}")
	return tag
}
