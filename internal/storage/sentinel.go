package storage

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// sentinelTimeout is short enough that a silent sentinel cannot begin an outage.
const sentinelTimeout = 400 * time.Millisecond

var errFailingOver = errors.New("the sentinels are replacing the primary")

// A failoverGuard is a [redis.Hook] that makes no connection while the sentinels promote a
// replica. They name the old primary until then. If that has restarted, it accepts
// charges, and loses them when it is demoted.
type failoverGuard struct {
	master    string
	sentinels []*redis.SentinelClient
}

func newFailoverGuard(options *redis.UniversalOptions) *failoverGuard {
	g := &failoverGuard{master: options.MasterName}
	for _, address := range options.Addrs {
		own := options.Simple()
		own.Addr = address
		own.Username = options.SentinelUsername
		own.Password = options.SentinelPassword
		own.DB = 0
		own.MinIdleConns = 0
		g.sentinels = append(g.sentinels, redis.NewSentinelClient(own))
	}
	return g
}

func (g *failoverGuard) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if err := g.check(ctx); err != nil {
			return nil, &net.OpError{Op: "dial", Net: network, Err: err}
		}
		return next(ctx, network, address)
	}
}

func (*failoverGuard) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (*failoverGuard) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

// check asks every sentinel, because only the one that leads a failover knows of it. One
// that cannot be asked has no say.
func (g *failoverGuard) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, sentinelTimeout)
	defer cancel()
	var questions errgroup.Group
	for _, sentinel := range g.sentinels {
		questions.Go(func() error {
			primary := sentinel.Master(ctx, g.master).Val()
			switch primary["failover-state"] {
			case "wait_start", "select_slave", "send_slaveof_noone", "wait_promotion":
				return errFailingOver
			default:
				return nil
			}
		})
	}
	return questions.Wait()
}

func (g *failoverGuard) close() (err error) {
	for _, sentinel := range g.sentinels {
		err = errors.Join(err, sentinel.Close())
	}
	return err
}
