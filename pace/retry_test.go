package pace_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/noren/noren/pace"
)

func httpDate(at time.Time) string { return at.UTC().Format(http.TimeFormat) }

func TestRetryAfterIsReadInEveryForm(t *testing.T) {
	// Dates are in UTC, wherever the client is.
	defer func(local *time.Location) { time.Local = local }(time.Local)
	time.Local = time.FixedZone("UTC-5", -5*3600)
	for name, layout := range map[string]string{"IMF": http.TimeFormat, "RFC 850": "Monday, 02-Jan-06 15:04:05 GMT", "asctime": time.ANSIC} {
		for _, skew := range []time.Duration{0, 90 * s, -90 * s} {
			simulate(t, fmt.Sprint(name, skew), func(a *api) {
				theirs := time.Now().Add(skew)
				a.first(429, "Date: "+httpDate(theirs), "Retry-After: "+theirs.Add(30*s).UTC().Format(layout))
				a.get(200, "/")
				a.gaps(0, 30*s)
			})
		}
	}
	for lines, want := range map[string]time.Duration{
		"Retry-After: 0.503":                               503 * time.Millisecond,
		"Retry-After: 2.0":                                 2 * s,
		"Retry-After: 60":                                  60 * s,
		"Retry-After: 3|Retry-After: 5":                    5 * s,
		"Retry-After: 9|Retry-After-Ms: 250":               250 * time.Millisecond,
		"X-Ms-Retry-After-Ms: 1500":                        1500 * time.Millisecond,
		`{"retry_after": 2.5}`:                             2500 * time.Millisecond,
		`{"error": {"details": [{"retryDelay": "12s"}]}}`:  12 * s,
		`[{"error":{"details":[{"retryDelay":"0.25s"}]}}]`: 250 * time.Millisecond,
		"Beta-Retry-After: 50":                             s,
		"Retry-After: 0":                                   0,
		"Retry-After: " + httpDate(time.Unix(0, 0)):        0,
		"Retry-After: -5":                                  s,
		"Retry-After: NaN":                                 s,
		"Retry-After: inf":                                 s,
		"Retry-After: 1e9":                                 s,
		"Retry-After: soon":                                s,
		"Retry-After: 7|RateLimit: api;a=0;w=50":           7 * s,
	} {
		simulate(t, lines, func(a *api) {
			a.first(429, strings.Split(lines, "|")...)
			a.get(200, "/")
			a.gaps(0, want)
		})
	}
}

func TestWithoutAdviceItBacksOffAndThenReturnsTheLastResponse(t *testing.T) {
	for _, status := range []int{429, 503} {
		simulate(t, fmt.Sprint(status), func(a *api) {
			var waits []string
			a.OnWait = func(w pace.Wait) {
				waits = append(waits, fmt.Sprint(w.Retry, w.Status, w.Duration.Truncate(s), w.Reason == pace.BackedOff))
			}
			a.handle = func(n int, _ *http.Request) *http.Response { return reply(status, fmt.Sprint("attempt ", n)) }
			if body := a.get(status, "/"); body != "attempt 3" {
				a.Errorf("the body is %q", body)
			}
			a.gaps(0, s, 2*s, 4*s)
			if want := fmt.Sprintf("2 %d 2s true", status); !slices.Contains(waits, want) {
				a.Errorf("the hook heard %q", waits)
			}
		})
	}
	simulate(t, "an endless Retry-After of 0", func(a *api) {
		a.always(429, "Retry-After: 0")
		a.get(429, "/")
		a.gaps(0, 0, 0, 0)
	})
}

func TestAWaitThatIsTooLongReturnsThe429AtOnce(t *testing.T) {
	for _, wait := range []string{"61", "259200", "9999999999", strings.Repeat("9", 30), strings.Repeat("9", 400)} {
		simulate(t, wait[:min(len(wait), 40)], func(a *api) {
			a.always(429, "Retry-After: "+wait, "theirs")
			if body := a.get(429, "/"); body != "theirs" {
				a.Errorf("the body is %q", body)
			}
			if body := a.get(429, "/"); !strings.Contains(body, "Not sent") {
				a.Errorf("the next caller's body is %q", body)
			}
			a.received(1)
			a.tookNoTime()
		})
	}
	simulate(t, "past the deadline", func(a *api) {
		ctx, cancel := context.WithTimeout(a.Context(), 5*s)
		defer cancel()
		a.first(429, "Retry-After: 10")
		a.do(429, a.request(ctx, "GET", "/", nil))
		a.do(429, a.request(ctx, "GET", "/", nil))
		a.tookNoTime()
		a.get(200, "/")
		a.gaps(0, 10*s)
	})
	simulate(t, "lengthened by another's refusal", func(a *api) {
		a.handle = func(_ int, r *http.Request) *http.Response {
			time.Sleep(time.Duration(len(r.URL.Path)) * time.Millisecond)
			return reply(429, "Retry-After: "+r.URL.Path[1:], "for "+r.URL.Path)
		}
		go a.get(429, "/1000")
		if body := a.get(429, "/1"); body != "for /1" {
			a.Errorf("the body is %q", body)
		}
	})
}

func TestARetryIsReportedAsOneWaitWhateverItsJitter(t *testing.T) {
	for range 50 {
		simulate(t, "", func(a *api) {
			waits := 0
			a.OnWait = func(pace.Wait) { waits++ }
			a.first(429, "Retry-After: 0.1")
			a.get(200, "/")
			if waits != 1 {
				a.Errorf("%d waits", waits)
			}
		})
	}
}

func TestCancellingEndsAWaitAndSendsNothingMore(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.always(429, "Retry-After: 30")
		for range 2 { // first its own wait, then the shared pause
			ctx, cancel := context.WithCancel(a.Context())
			time.AfterFunc(s, cancel)
			if err := a.try(ctx); !errors.Is(err, context.Canceled) {
				a.Errorf("got %v", err)
			}
		}
		if took := time.Since(a.began); took != 2*s {
			a.Errorf("it took %v", took)
		}
		time.Sleep(time.Hour)
		a.received(1)
	})
}

func TestAResetIsMeasuredAgainstTheResponsesDate(t *testing.T) {
	for _, skew := range []time.Duration{90 * s, -90 * s} {
		for name, test := range map[string]struct {
			reset func(theirs time.Time) any
			want  time.Duration
		}{
			"ten seconds on": {func(at time.Time) any { return at.Unix() + 10 }, 10 * s},
			"just the cap":   {func(at time.Time) any { return at.Unix() + 60 }, 60 * s},
			"at Date":        {func(at time.Time) any { return at.Unix() }, s},
			"just past":      {func(at time.Time) any { return at.Unix() - 2 }, s},
			"a delay":        {func(time.Time) any { return 30 }, 30 * s},
			"milliseconds":   {func(at time.Time) any { return at.UnixMilli() + 30_000 }, 30 * s},
		} {
			simulate(t, fmt.Sprint(name, skew), func(a *api) {
				theirs := time.Now().Add(skew)
				a.first(429, "Date: "+httpDate(theirs), "X-RateLimit-Remaining: 0", fmt.Sprint("X-RateLimit-Reset: ", test.reset(theirs)))
				a.get(200, "/")
				a.gaps(s, test.want)
			})
		}
	}
}

func TestA403IsRetriedOnlyIfItIsARateLimit(t *testing.T) {
	simulate(t, "secondary", func(a *api) {
		a.first(403, "X-RateLimit-Remaining: 4000", `{"message": "You have exceeded a secondary rate limit."}`)
		a.get(200, "/")
		a.gaps(0, time.Minute)
	})
	simulate(t, "primary", func(a *api) {
		a.first(403, "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 20")
		a.get(200, "/")
		a.gaps(0, 20*s)
	})
	simulate(t, "ordinary, and the last unit", func(a *api) {
		a.first(403, "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 20", "forbidden")
		a.do(403, a.request(a.Context(), "POST", "/", nil))
	})
	simulate(t, "ordinary", func(a *api) {
		long := strings.Repeat("forbidden ", 100_000)
		a.first(403, "X-RateLimit-Remaining: 4000", long)
		if a.get(403, "/") != long {
			a.Error("the body has changed")
		}
		a.received(1)
	})
	simulate(t, "ordinary, with a slow body", func(a *api) {
		a.handle = func(int, *http.Request) *http.Response {
			body, writer := io.Pipe()
			time.AfterFunc(time.Hour, func() {
				fmt.Fprint(writer, "late")
				_ = writer.Close()
			})
			return &http.Response{StatusCode: 403, Body: body}
		}
		if body := a.get(403, "/"); body != "late" {
			a.Errorf("the body is %q", body)
		}
	})
}

func TestARefusalThatIsFinalIsTriedOnce(t *testing.T) {
	for _, line := range []string{`{"error": {"code": "insufficient_quota"}}`, "X-Should-Retry: false"} {
		simulate(t, line, func(a *api) {
			a.first(429, line)
			a.get(429, "/")
			a.get(200, "/")
			a.tookNoTime()
		})
	}
}

func TestWhatIsSentAgainDependsOnTheStatusTheMethodAndTheBody(t *testing.T) {
	replayable := func() io.Reader { return strings.NewReader("payload") }
	oneShot := func() io.Reader { return io.MultiReader(replayable()) }
	for name, test := range map[string]struct {
		status      int
		method      string
		body        func() io.Reader
		header      string
		proxy, want bool
	}{
		"429, POST":           {429, "POST", replayable, "A: b", false, true},
		"429, a stream":       {429, "PUT", oneShot, "A: b", false, false},
		"429, POST, a proxy":  {429, "POST", replayable, "A: b", true, false},
		"503, PUT":            {503, "PUT", replayable, "A: b", false, true},
		"503, POST":           {503, "POST", replayable, "A: b", false, false},
		"503, POST and a key": {503, "POST", replayable, "Idempotency-Key: 1", true, true},
		"500, PUT":            {500, "PUT", replayable, "A: b", false, false},
	} {
		simulate(t, name, func(a *api) {
			a.IdempotentOnly = test.proxy
			a.handle = func(n int, r *http.Request) *http.Response {
				if body, _ := io.ReadAll(r.Body); !bytes.Equal(body, []byte("payload")) {
					a.Errorf("attempt %d carried %q", n, body)
				}
				return reply([]int{test.status, test.status, 200}[n])
			}
			wantStatus, wantAttempts := test.status, 1
			if test.want {
				wantStatus, wantAttempts = 200, 3
			}
			a.do(wantStatus, a.request(a.Context(), test.method, "/", test.body(), test.header))
			a.received(wantAttempts)
		})
	}
}

func TestARetryBudgetStopsAStorm(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.always(503)
		var callers sync.WaitGroup
		for range 500 {
			callers.Go(func() { a.get(503, "/") })
			time.Sleep(100 * time.Millisecond)
		}
		callers.Wait()
		if sent := len(a.arrivals); sent > 650 {
			a.Errorf("500 requests were sent %d times", sent)
		}
	})
}

type zeros struct{ read *int64 }

func (z zeros) Read(p []byte) (int, error) {
	*z.read += int64(len(p))
	return len(p), nil
}

func TestALargeUploadIsNeverBuffered(t *testing.T) {
	simulate(t, "", func(a *api) {
		var read int64
		a.handle = func(_ int, r *http.Request) *http.Response {
			var sent int64
			piece := make([]byte, 1<<20)
			for {
				n, err := r.Body.Read(piece)
				sent += int64(n)
				if read != sent {
					a.Fatalf("%d bytes were read ahead", read-sent)
				}
				if err != nil {
					return reply(429)
				}
			}
		}
		a.do(429, a.request(a.Context(), "PUT", "/", io.LimitReader(zeros{&read}, 1<<30)))
		if read != 1<<30 {
			a.Errorf("%d bytes were sent", read)
		}
	})
}

func TestAnEndlessRefusalIsDrainedOnlySoFar(t *testing.T) {
	simulate(t, "", func(a *api) {
		var read int64
		a.handle = func(n int, _ *http.Request) *http.Response {
			if n > 0 {
				return reply(200)
			}
			return &http.Response{StatusCode: 429, Body: io.NopCloser(zeros{&read})}
		}
		a.get(200, "/")
		if read > 64<<10 {
			a.Errorf("%d bytes were read", read)
		}
	})
}

func TestAnAttemptThatHangsTimesOut(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.AttemptTimeout = 5 * s
		a.handle = func(_ int, r *http.Request) *http.Response {
			<-r.Context().Done()
			return nil
		}
		err := a.try(a.Context())
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(a.began) != 5*s {
			a.Errorf("got %v after %v", err, time.Since(a.began))
		}
	})
}
