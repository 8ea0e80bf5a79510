package redisstore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/noren/noren"
	"github.com/noren/noren/redisstore"
)

// Nothing listens at this address, so the example also shows an outage: as one
// of two nodes, the store allows half of the limit.
func Example() {
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: "no-such-redis.sock"})
	defer client.Close()
	store, err := redisstore.New(client, redisstore.Options{Nodes: 2})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()

	limiter := noren.New(store)
	for range 3 {
		d, err := limiter.Allow(context.Background(), noren.Limit{Name: "api", Rate: 4, Per: time.Minute}, "alice")
		fmt.Println(d.Allowed, err)
	}
	// Output:
	// true <nil>
	// true <nil>
	// false <nil>
}
