package cli

import (
	"context"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
)

func TestTheDemoDoesWhatItSays(t *testing.T) {
	t.Parallel()
	p := norentest.Launch(t, "demo")
	tour := p.Startup
	if !strings.Contains(tour, "Ctrl-C") {
		tour += p.ReadUntil("Ctrl-C")
	}
	if strings.Count(tour, "200 OK") != 5 || strings.Count(tour, "429 Too Many Requests") != 2 {
		t.Errorf("the tour:\n%s", tour)
	}
	p.Expect("200 200 200 200 200 429", "/hello")

	dashboard := regexp.MustCompile(`dashboard:\s+(\S+)`).FindStringSubmatch(tour)
	if dashboard == nil {
		t.Fatalf("the tour names no dashboard:\n%s", tour)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for range time.Tick(50 * time.Millisecond) {
		status, err := fetch(ctx, dashboard[1]+"/api/status")
		if err != nil {
			t.Fatalf("the dashboard never showed the simulated callers: %v", err)
		}
		if strings.Contains(string(status), "acme") {
			break
		}
	}

	p.Signal(os.Interrupt) // a kill would leave its state file behind
	if err := p.Wait(); err != nil {
		t.Errorf("after Ctrl-C: %v", err)
	}
}

func fetch(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}
