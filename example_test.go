package noren_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/noren/noren"
)

func Example() {
	limiter := noren.New(noren.NewMemoryStore(noren.MemoryOptions{}))
	limit := noren.Limit{Name: "api", Rate: 2, Per: time.Minute}

	for range 3 {
		d, err := limiter.Allow(context.Background(), limit, "alice")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(d.Allowed, d.Remaining, d.RetryAfter.Round(time.Minute))
	}
	// Output:
	// true 1 0s
	// true 0 0s
	// false 0 1m0s
}

func ExampleLimiter_AllowAll() {
	limiter := noren.New(noren.NewMemoryStore(noren.MemoryOptions{}))
	perUser := noren.Limit{Name: "user", Rate: 1, Per: time.Hour}
	perTeam := noren.Limit{Name: "team", Rate: 10, Per: time.Hour}

	for _, user := range []string{"alice", "alice", "bob"} {
		result, err := limiter.AllowAll(context.Background(),
			noren.Charge{Limit: perUser, Key: user},
			noren.Charge{Limit: perTeam, Key: "acme"})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(user, result.Allowed, "- the team has", result.Decisions[1].Remaining)
	}
	// Output:
	// alice true - the team has 9
	// alice false - the team has 9
	// bob true - the team has 8
}

func ExampleLimiter_Wait() {
	limiter := noren.New(noren.NewMemoryStore(noren.MemoryOptions{}))
	limit := noren.Limit{Name: "crawl", Rate: 100, Per: time.Second, Queue: 50}

	for page := range 3 {
		if err := limiter.Wait(context.Background(), limit, "example.com"); err != nil {
			log.Fatal(err)
		}
		fmt.Println("fetching page", page)
	}
	// Output:
	// fetching page 0
	// fetching page 1
	// fetching page 2
}

func ExampleLimiter_Settle() {
	ctx := context.Background()
	limiter := noren.New(noren.NewMemoryStore(noren.MemoryOptions{}))
	tokens := noren.Limit{Name: "tokens", Rate: 10_000, Per: time.Hour}

	estimate, err := limiter.Reserve(ctx, tokens, "acme", 4000)
	if err != nil {
		log.Fatal(err)
	}
	actual, err := limiter.Settle(ctx, tokens, "acme", &estimate.Ticket, 1500)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(estimate.Remaining, actual.Remaining)
	// Output: 6000 8500
}

func ExampleLimiter_WithClock() {
	now := time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	limiter := noren.New(noren.NewMemoryStore(noren.MemoryOptions{})).WithClock(func() time.Time { return now })
	limit := noren.Limit{Name: "api", Rate: 6, Per: time.Minute, Burst: 1}

	for range 4 {
		d, err := limiter.Allow(context.Background(), limit, "alice")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(now.Format(time.TimeOnly), d.Allowed, d.RetryAfter)
		now = now.Add(4 * time.Second)
	}
	// Output:
	// 00:00:00 true 0s
	// 00:00:04 false 6s
	// 00:00:08 false 2s
	// 00:00:12 true 0s
}

func ExamplePeriod() {
	now := time.Date(2030, time.February, 10, 0, 0, 0, 0, time.UTC)
	limiter := noren.New(noren.NewMemoryStore(noren.MemoryOptions{})).WithClock(func() time.Time { return now })
	signedUp := time.Date(2029, time.October, 31, 0, 0, 0, 0, time.UTC)
	monthly := noren.Limit{Name: "monthly", Rate: 10_000, Period: &noren.Period{Months: 1, Start: signedUp}}

	d, err := limiter.Allow(context.Background(), monthly, "acme")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(d.Remaining, "left until", now.Add(d.ResetAfter).Format(time.DateOnly))
	// Output: 9999 left until 2030-02-28
}
