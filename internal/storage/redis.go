package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/redisstore"
)

// IsOutage reports whether an error says only that Redis fails, which the store reports itself.
func IsOutage(err error) bool { return errors.Is(err, redisstore.ErrUnavailable) }

// quietRedis stops go-redis from writing each failed dial to stderr.
var quietRedis = sync.OnceFunc(logging.Disable)

type redisStore struct {
	*redisstore.Store
	client redisClient
	log    *diagnostics.Log

	// The search for risky settings runs in the background.
	stopInspecting context.CancelFunc
	inspecting     *sync.WaitGroup
}

func (s redisStore) State() State {
	return State{MemoryStats: s.Stats(), Kind: "redis", Nodes: s.Nodes(), Outage: s.Outage()}
}

func (s redisStore) Shutdown(ctx context.Context) error {
	s.stopInspecting()
	defer s.inspecting.Wait() // closing the client ends a read that is under way
	if s.Outage() != nil && s.Backlog() > 0 {
		s.log.Warn("Waiting for Redis until shutdown_timeout is up, to hand it the quota charges and refunds that it has missed.", "charges", s.Backlog())
	}
	return errors.Join(s.Store.Shutdown(ctx), s.client.close())
}

func openRedis(c config.Store, log *diagnostics.Log) (Store, error) {
	quietRedis()
	client, err := newRedisClient(c.Redis, c.Timeout)
	if err != nil {
		return nil, err
	}
	serving := make(chan struct{})
	firstServing := sync.OnceFunc(func() { close(serving) })
	var hasOpened atomic.Bool
	opened, err := redisstore.New(client.commands, redisstore.Options{
		Prefix:   c.Prefix,
		Timeout:  c.Timeout,
		Wait:     c.Wait,
		Nodes:    c.Nodes,
		MaxBytes: c.MaxMemory,
		OnChange: func(cause error) {
			if hasOpened.Load() || whyRefused(cause, c.Prefix) == nil { // else it is openRedis's error
				logRedisChange(log, c.Redis, cause)
			}
			if cause == nil {
				firstServing()
			}
		},
	})
	if err != nil {
		return nil, errors.Join(err, client.close())
	}
	hasOpened.Store(true)
	if err := whyRefused(opened.Outage(), c.Prefix); err != nil {
		// Waiting would not help, and the gateway would count alone for ever.
		return nil, errors.Join(err, opened.Close(), client.close())
	}
	if isRedirect(opened.Outage()) && !c.Redis.Cluster {
		if err := errors.Join(opened.Close(), client.close()); err != nil {
			return nil, err
		}
		asCluster := *c.Redis
		asCluster.Cluster = true
		c.Redis = &asCluster
		return openRedis(c, log)
	}

	ctx, cancel := context.WithCancel(context.Background())
	s := redisStore{Store: opened, client: client, log: log, stopInspecting: cancel, inspecting: new(sync.WaitGroup)}
	s.inspecting.Go(func() {
		select {
		case <-serving:
			s.logRisks(ctx, redisTimeout(c.Timeout))
		case <-ctx.Done():
		}
	})
	return s, nil
}

// whyRefused returns nil unless the outage is Redis's refusal of the login or of a command.
func whyRefused(outage error, prefix string) error {
	reply, _ := errors.AsType[redis.Error](outage)
	switch {
	case redis.IsAuthError(reply):
		return fmt.Errorf("store.redis: its username or password is wrong: %w", reply)
	case redis.IsPermissionError(reply):
		prefix = cmp.Or(prefix, redisstore.DefaultPrefix)
		return fmt.Errorf("store.redis: its user may not run a command that noren needs, or use keys with the prefix %q: %w", prefix, reply)
	default:
		return nil
	}
}

func logRedisChange(log *diagnostics.Log, c *config.Redis, cause error) {
	switch {
	case cause == nil:
		log.Info("Redis answers, and counts are shared.")
	case isRedirect(cause) && !c.Cluster:
		log.Warn("Redis is a cluster, of which store.redis names one node. A gateway that finds this at its start uses the whole cluster; to be sure of that, name the node under store.redis.cluster.")
	default:
		log.Warn("Redis is unavailable, so each limit follows its on_store_error.", slog.Any("cause", cause))
	}
}

func (s redisStore) logRisks(ctx context.Context, timeout time.Duration) {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	risks, err := findRisks(bounded, s.client.commands)
	if err != nil && ctx.Err() == nil {
		s.log.Warn("Redis does not show whether its settings could lose quotas.", slog.Any("cause", err))
	}
	for _, risk := range risks {
		s.log.Warn(risk)
	}
}

// redisTimeout returns how long the client waits for Redis, given store.timeout.
func redisTimeout(storeTimeout time.Duration) time.Duration {
	return cmp.Or(storeTimeout, redisstore.DefaultTimeout) + time.Second
}

// isRedirect reports whether err is a cluster's node sending us to another.
func isRedirect(err error) bool {
	reply, isReply := errors.AsType[redis.Error](err)
	return isReply && redis.HasErrorPrefix(reply, "MOVED")
}

// A redisClient is all the connections to Redis.
type redisClient struct {
	commands redis.UniversalClient
	guard    *failoverGuard // nil without Sentinel
}

func newRedisClient(c *config.Redis, storeTimeout time.Duration) (redisClient, error) {
	options, err := redisOptions(c, redisTimeout(storeTimeout))
	if err != nil {
		return redisClient{}, err
	}
	if c.Master == "" {
		return redisClient{commands: redis.NewUniversalClient(options)}, nil
	}
	guard := newFailoverGuard(options)
	commands := redis.NewUniversalClient(options)
	commands.AddHook(guard)
	return redisClient{commands: commands, guard: guard}, nil
}

func (c redisClient) close() error {
	err := c.commands.Close()
	if c.guard != nil {
		err = errors.Join(err, c.guard.close())
	}
	return err
}

func redisOptions(c *config.Redis, timeout time.Duration) (*redis.UniversalOptions, error) {
	tlsConfig, err := c.TLSConfig()
	if err != nil {
		return nil, err
	}
	return &redis.UniversalOptions{
		Addrs:            c.Addresses,
		MasterName:       c.Master,
		IsClusterMode:    c.Cluster,
		DB:               c.DB,
		TLSConfig:        tlsConfig,
		Username:         c.Username,
		Password:         c.Password,
		SentinelUsername: c.SentinelUsername,
		SentinelPassword: c.SentinelPassword,

		// The store keeps its own deadlines, and tries again by itself.
		ContextTimeoutEnabled: true,
		MaxRetries:            -1,
		DialerRetries:         1,
		DialTimeout:           timeout,
		ReadTimeout:           timeout,
		WriteTimeout:          timeout,

		// Using the connections in turn keeps Redis from closing any as idle.
		MinIdleConns: 3,
		PoolFIFO:     true,

		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}, nil
}
