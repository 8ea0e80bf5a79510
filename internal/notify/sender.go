// Package notify delivers the events of a store's outbox as Standard Webhooks. No request
// ever waits for it.
package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/money"
	"github.com/noren/noren/internal/records"
	"github.com/noren/noren/internal/usage"
)

const (
	maxParallel = 16
	timeout     = 10 * time.Second

	// lease outlasts an attempt, so that no other gateway starts one meanwhile.
	lease = timeout + 5*time.Second

	// The pause before a retry is a part of the event's age, within these bounds.
	minPause    = time.Second
	maxPause    = 15 * time.Minute
	agePerPause = 4
)

// A Sender posts the events that are due.
type Sender struct {
	outbox    records.Outbox
	now       func() time.Time // the clock that limits are decided on, which dates the events
	log       *diagnostics.Log
	transport *http.Transport
}

// NewSender returns a sender that must be closed.
func NewSender(outbox records.Outbox, now func() time.Time, log *diagnostics.Log) *Sender {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: maxParallel, IdleConnTimeout: 30 * time.Second}
	return &Sender{outbox: outbox, now: now, log: log, transport: transport}
}

// Close drops idle connections.
func (s *Sender) Close() { s.transport.CloseIdleConnections() }

// SendSome makes one attempt at some of the events that are due. It reports whether more
// may be. The config must have Notify.
func (s *Sender) SendSome(ctx context.Context, c *config.Config) (more bool, outboxErr error) {
	claims, err := s.outbox.ClaimEvents(ctx, time.Now(), maxParallel, lease)
	var attempts sync.WaitGroup
	for _, claim := range claims {
		attempts.Go(func() { s.attempt(ctx, c, claim) })
	}
	attempts.Wait()
	return len(claims) == maxParallel, err
}

var errGone = errors.New("it answered 410 Gone")

func (s *Sender) attempt(ctx context.Context, c *config.Config, claim records.Claim) {
	failure := s.post(ctx, c.Notify, idOf(&claim.Event), bodyOf(&claim.Event, currencyOf(c, claim.Row.Rule)))
	age := s.now().Sub(time.UnixMicro(claim.At))
	isStopping := ctx.Err() != nil

	// If the outbox does not hear of the result, the event is sent again after its lease.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	switch {
	case failure == nil:
		_ = s.outbox.RemoveEvent(ctx, claim)
	case isStopping:
		_ = s.outbox.PostponeEvent(ctx, claim, time.Now())
	case errors.Is(failure, errGone) || age >= usage.EventLifetime:
		s.log.Warn("An event was not delivered, and is dropped.", "limit", claim.Row.Rule, "key", claim.Row.Key, "threshold", claim.Threshold, "cause", failure)
		_ = s.outbox.RemoveEvent(ctx, claim)
	default:
		s.log.WarnError("The receiver of events fails. Each is tried again for a day.", failure)
		pause := min(max(age/agePerPause, minPause), maxPause)
		_ = s.outbox.PostponeEvent(ctx, claim, time.Now().Add(pause))
	}
}

func currencyOf(c *config.Config, ruleName string) money.Currency {
	for _, r := range c.Limits {
		if r.Name == ruleName {
			return r.Currency
		}
	}
	return ""
}

// post follows no redirect. Its errors do not quote the URL, which may hold a secret.
func (s *Sender) post(ctx context.Context, to *config.Notify, id string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	r, err := signedRequest(ctx, to, id, body)
	if err != nil {
		return errors.New("its request cannot be made")
	}

	response, err := s.transport.RoundTrip(r)
	networkErr, isNetworkErr := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return fmt.Errorf("it did not answer within %v", timeout)
	case isNetworkErr:
		return networkErr
	default:
		return fmt.Errorf("it gave no usable answer (%T)", err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4096) // so that the connection can be used again

	switch {
	case response.StatusCode == http.StatusGone:
		return errGone
	case response.StatusCode/100 != 2:
		return fmt.Errorf("it answered with status %d", response.StatusCode)
	default:
		return nil
	}
}

func signedRequest(ctx context.Context, to *config.Notify, id string, body []byte) (*http.Request, error) {
	now := time.Now()
	signature, err := to.Signer.Sign(id, now, body)
	if err != nil {
		return nil, err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, to.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("User-Agent", "noren")
	r.Header.Set("Webhook-Id", id)
	r.Header.Set("Webhook-Timestamp", strconv.FormatInt(now.Unix(), 10))
	r.Header.Set("Webhook-Signature", signature)
	if password, ok := r.URL.User.Password(); ok {
		r.SetBasicAuth(r.URL.User.Username(), password)
	}
	return r, nil
}
