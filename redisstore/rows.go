package redisstore

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/noren/noren/internal/usage"
)

// usage.lua describes the keys and how a row is packed.

// keysPerTrip keeps Redis from working on a report for more than a millisecond or two at a time.
const keysPerTrip = 500

var errRow = errors.New("a row of usage in Redis is malformed")

func (r sharedRecords) Rows(ctx context.Context, limit string, from, to time.Time, each func(usage.Row)) error {
	keys, err := r.scan(ctx, r.taggedPattern("usage:"+limit))
	if err != nil {
		return err
	}
	var tags []string
	for key := range keys {
		tags = append(tags, tagOf(key))
	}
	for chunk := range slices.Chunk(tags, keysPerTrip) {
		if err := r.readRows(ctx, limit, chunk, from.UnixMicro(), to.UnixMicro(), each); err != nil {
			return err
		}
	}
	return nil
}

func (r sharedRecords) History(ctx context.Context, limit, key string) (rows []usage.Row, err error) {
	tag := string(appendTag(nil, key))
	err = r.readRows(ctx, limit, []string{tag}, 0, endOfTime, func(row usage.Row) { rows = append(rows, row) })
	return rows, err
}

// A packedRow is a row with what tells it from the other rows of its counter.
type packedRow struct {
	usage.Row
	lengthCode int64
}

// readRows reads the last used rows first. Rows only ever leave that place for the
// sorted set, so none is missed.
func (r sharedRecords) readRows(ctx context.Context, limit string, tags []string, from, to int64, each func(usage.Row)) error {
	pipeline := r.client.Pipeline()
	values := make([]*redis.StringCmd, len(tags))
	for i, tag := range tags {
		values[i] = pipeline.Get(ctx, r.taggedKey(tag, "usage:"+limit))
	}
	_, _ = pipeline.Exec(ctx) // each command keeps its own error

	lastUsed := map[*redis.StringSliceCmd]packedRow{} // by the command that reads the others
	for i, value := range values {
		if err := unavailable(value.Err()); err != nil {
			return err
		}
		if value.Val() == "" {
			continue
		}
		u := unpacker{rest: value.Val()}
		longestSpan := u.number()
		u.number()
		row := u.row()
		if u.err != nil {
			return u.err
		}
		scores := &redis.ZRangeBy{Min: "(" + strconv.FormatInt(from, 10), Max: strconv.FormatInt(to+longestSpan, 10)}
		lastUsed[pipeline.ZRangeByScore(ctx, r.taggedKey(tags[i], "periods:"+limit), scores)] = row
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return unavailable(err)
	}

	for others, row := range lastUsed {
		if err := yieldRows(row, others.Val(), each); err != nil {
			return err
		}
	}
	return nil
}

func yieldRows(lastUsed packedRow, others []string, each func(usage.Row)) error {
	if lastUsed.IsReported() {
		each(lastUsed.Row)
	}
	for _, member := range others {
		u := unpacker{rest: member}
		row := u.row()
		if u.err != nil {
			return u.err
		}
		isOutdated := row.lengthCode == lastUsed.lengthCode && row.End == lastUsed.End
		if row.IsReported() && !isOutdated {
			each(row.Row)
		}
	}
	return nil
}

// An unpacker reads what the script has packed.
type unpacker struct {
	rest string
	err  error
}

func (u *unpacker) take(n int) string {
	if len(u.rest) < n {
		u.err = errRow
		return string(make([]byte, numberBytes))
	}
	taken := u.rest[:n]
	u.rest = u.rest[n:]
	return taken
}

func (u *unpacker) number() int64 { return numberAt(u.take(numberBytes), 0) }

func (u *unpacker) text() string {
	length := binary.LittleEndian.Uint32([]byte(u.take(4)))
	return u.take(int(length))
}

func (u *unpacker) row() (row packedRow) {
	row.lengthCode = u.number()
	for _, n := range row.Numbers() {
		*n = u.number()
	}
	row.Key = u.text()
	row.Rule = u.text()
	row.Plan = u.text()
	for u.rest != "" && u.err == nil {
		var notice usage.Notice
		notice.Threshold = u.number()
		notice.Allowance = u.number()
		row.Notices = append(row.Notices, notice)
	}
	return row
}

func (u *unpacker) event() (event usage.Event) {
	event.Threshold = u.number()
	event.At = u.number()
	event.Row = u.row().Row
	return event
}
