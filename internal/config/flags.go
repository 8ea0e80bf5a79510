package config

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
)

// ParseRate reads a flag's rate, such as 25/s.
func ParseRate(text string) (amount int64, per time.Duration, err error) {
	r, err := parseRate(text)
	return r.amount, r.per, err
}

// ParseRedisURL reads a flag's Redis URL. Its errors never quote the URL, which may
// hold a password.
func ParseRedisURL(text string) (*Redis, error) {
	redis, err := parseRedisURL(text)
	if err != nil {
		// A flag has no separate setting for the password.
		advice := strings.Replace(err.Error(), separatePasswordAdvice, "percent-encode a password's odd signs", 1)
		return nil, errors.New(advice)
	}
	if redis.Username != "" && redis.Password == "" {
		return nil, errors.New("a user needs a password; write redis://USER:PASSWORD@HOST, or redis://:PASSWORD@HOST")
	}
	return &redis, nil
}

// PerAddress returns the configuration of one limit for each address, from the
// texts of the flags --upstream and --rate.
func PerAddress(upstream, rateText string) (*Config, error) {
	c := defaults()
	replica, err := parseReplica(upstream)
	if err != nil {
		return nil, fmt.Errorf("--upstream: %w", err)
	}
	c.Upstream = []*url.URL{replica}
	rate, err := parseRate(rateText)
	if err != nil {
		return nil, fmt.Errorf("--rate %q: %w", rateText, err)
	}
	r := rule.New("per-ip")
	r.Limit = &rule.Limit{Limit: noren.Limit{Rate: rate.amount, Per: rate.per}}
	c.Limits = []*rule.Rule{r}
	return c, nil
}
