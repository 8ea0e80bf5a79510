package pace

import (
	"hash/maphash"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/noren/noren/internal/model"
)

// The bounds of what a transport remembers.
const (
	maxAccounts = 4096
	maxEntries  = 32768 // the budgets, routes and pauses of all accounts together
)

// An accountKey holds hashes, so that it is small and keeps no credential.
type accountKey struct{ host, credential, model uint64 }

var (
	keySeed           = maphash.MakeSeed()
	credentialHeaders = [...]string{
		"Authorization", "X-Api-Key", "Api-Key", "Apikey", "Private-Token", "X-Auth-Token",
		"X-Goog-Api-Key", "Ocp-Apim-Subscription-Key", "X-Shopify-Access-Token",
	}
	credentialParameters = regexp.MustCompile(`(?i)(?:^|&)(?:api_?key|key|(?:access_)?token)=([^&]*)`)

	// Of a signature, which differs for each request, only the signer counts.
	signer = regexp.MustCompile(`Credential=[^/,]*|oauth_token="[^"]*`)
)

func hash(text string) uint64 { return maphash.String(keySeed, text) }

func (t *Transport) credentialOf(r *http.Request) (sum uint64) {
	if t.Credential != nil {
		return hash(t.Credential(r))
	}
	for _, name := range credentialHeaders {
		for _, value := range r.Header[name] {
			if strings.Contains(value, "ignature=") {
				value = signer.FindString(value)
			}
			sum = sum*31 + hash(value)
		}
	}
	if query := r.URL.RawQuery; strings.Contains(query, "ey=") || strings.Contains(query, "token=") {
		if found := credentialParameters.FindStringSubmatch(query); found != nil {
			sum = sum*31 + hash(found[1])
		}
	}
	return sum
}

// hostOf returns the host, with its port unless that is the scheme's own.
func hostOf(r *http.Request) string {
	host := strings.ToLower(r.URL.Host)
	if r.URL.Scheme == "https" {
		return strings.TrimSuffix(host, ":443")
	}
	return strings.TrimSuffix(host, ":80")
}

// modelOf returns the model that r calls, or "". It is unknown if it may be in a
// body that cannot be read ahead.
func modelOf(r *http.Request) (name string, unknown bool) {
	if !model.MayBeInBody(r.Method, r.URL.Path) || r.Body == nil || r.Body == http.NoBody {
		return model.InPath(r.Method, r.URL.Path), false
	}
	if r.GetBody == nil || r.Header.Get("Content-Encoding") != "" {
		return "", true
	}
	body, err := r.GetBody()
	if err != nil {
		return "", true
	}
	defer body.Close()
	return model.InBody(body, r.Header.Get("Content-Type")), false
}

// An accountTable holds the accounts, and forgets those that were least recently
// used. The zero value is empty.
type accountTable struct {
	mu       sync.Mutex
	accounts *simplelru.LRU[accountKey, *account]
	sizes    map[*account]int // in entries
	entries  int              // the sum of the sizes
}

// get returns key's account, which may be new.
func (t *accountTable) get(key accountKey, random randomSource) *account {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.accounts == nil {
		t.sizes = map[*account]int{}
		t.accounts, _ = simplelru.NewLRU(maxAccounts, t.evicted)
	}
	a, known := t.accounts.Get(key)
	if !known {
		a = &account{retries: maxFailedRetries, random: random}
		t.sizes[a] = 0
		t.accounts.Add(key, a)
	}
	return a
}

// recount is called when a may have grown.
func (t *accountTable) recount(a *account) {
	size := a.size()
	if size == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if before, kept := t.sizes[a]; kept {
		t.sizes[a] = size
		t.entries += size - before
	}
	for t.entries > maxEntries {
		t.accounts.RemoveOldest()
	}
}

func (t *accountTable) evicted(_ accountKey, a *account) {
	t.entries -= t.sizes[a]
	delete(t.sizes, a)
}
