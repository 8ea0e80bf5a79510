package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/noren/noren/internal/records"
)

// Records is for noren's gateway, which keeps usage, events and blocks beside the counters.
func (s *Store) Records() records.Store { return sharedRecords{s} }

// sharedRecords are the [records.Store] of a Redis. None of its calls is on a request's path.
type sharedRecords struct{ *Store }

// unavailable explains a failure of Redis. It takes a missing key for none.
func unavailable(err error) error {
	if err == nil || errors.Is(err, redis.Nil) {
		return nil
	}
	if redis.IsPermissionError(err) {
		return fmt.Errorf("the gateway's user in Redis lacks a right, such as +scan: %w", err)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func (r sharedRecords) blocksKeys() (blocks, version string) {
	return r.taggedKey("blocks", "all"), r.taggedKey("blocks", "version")
}

func (r sharedRecords) BlocksVersion(ctx context.Context) (string, error) {
	_, key := r.blocksKeys()
	version, err := r.client.Get(ctx, key).Result()
	return version, unavailable(err)
}

func (r sharedRecords) Blocks(ctx context.Context) (map[string]time.Time, error) {
	key, _ := r.blocksKeys()
	members, err := r.client.ZRangeWithScores(ctx, key, 0, -1).Result()
	blocks := make(map[string]time.Time, len(members))
	for _, member := range members {
		name, _ := member.Member.(string)
		blocks[name] = time.Unix(int64(member.Score), 0)
	}
	return blocks, unavailable(err)
}

func (r sharedRecords) SetBlock(ctx context.Context, now time.Time, name string, until time.Time) error {
	end := now.Unix()
	if until.After(now) {
		end = until.Add(time.Second - 1).Unix()
	}
	blocks, version := r.blocksKeys()
	return unavailable(blockScript.Run(ctx, r.client, []string{blocks, version}, name, end, now.Unix(), rand.Text()).Err())
}

func (r sharedRecords) noteKey(name string) string {
	return r.taggedKey(string(appendTag(nil, name)), "note")
}

func (r sharedRecords) Note(ctx context.Context, _ time.Time, name string) (string, error) {
	text, err := r.client.Get(ctx, r.noteKey(name)).Result()
	return text, unavailable(err)
}

func (r sharedRecords) SetNotes(ctx context.Context, _ time.Time, texts map[string]string, lifetime time.Duration) error {
	pipeline := r.client.Pipeline()
	for name, text := range texts {
		pipeline.Set(ctx, r.noteKey(name), text, lifetime)
	}
	_, err := pipeline.Exec(ctx)
	return unavailable(err)
}
