package pace

import (
	"hash/maphash"
	"net/http"
	"regexp"
	"strings"

	"github.com/noren/noren/internal/model"
)

// A pacerKey says which pacer a request belongs to. It holds hashes, so that it is
// small and keeps no credential.
type pacerKey struct{ host, credential, model uint64 }

var hashSeed = maphash.MakeSeed()

func hash(text string) uint64 { return maphash.String(hashSeed, text) }

var (
	credentialHeaders = [...]string{
		"Authorization", "X-Api-Key", "Api-Key", "Apikey", "Private-Token", "X-Auth-Token",
		"X-Goog-Api-Key", "Ocp-Apim-Subscription-Key", "X-Shopify-Access-Token",
	}
	credentialParameter = regexp.MustCompile(`(?i)(?:^|&)(?:api_?key|key|(?:access_)?token)=([^&]*)`)

	// signerPattern finds who signed a request, in the headers of AWS and of OAuth 1.
	signerPattern = regexp.MustCompile(`Credential=[^/,]*|oauth_token="[^"]*`)
)

// credentialHash combines the hashes of all credentials that r carries.
func (t *Transport) credentialHash(r *http.Request) (sum uint64) {
	if t.Credential != nil {
		return hash(t.Credential(r))
	}
	for _, name := range credentialHeaders {
		for _, value := range r.Header[name] {
			sum = sum*31 + hash(withoutSignature(value))
		}
	}
	if value, found := credentialInQuery(r.URL.RawQuery); found {
		sum = sum*31 + hash(value)
	}
	return sum
}

// withoutSignature reduces a signed header to its signer, since the signature
// differs for each request.
func withoutSignature(value string) string {
	if strings.Contains(value, "ignature=") { // Signature= or oauth_signature=
		return signerPattern.FindString(value)
	}
	return value
}

func credentialInQuery(query string) (value string, found bool) {
	// This spares most queries the regular expression. "ey=" ends both key= and apiKey=.
	if !strings.Contains(query, "ey=") && !strings.Contains(query, "token=") {
		return "", false
	}
	match := credentialParameter.FindStringSubmatch(query)
	if match == nil {
		return "", false
	}
	return match[1], true
}

// hostOf returns the host, with its port unless that is the scheme's default.
func hostOf(r *http.Request) string {
	host := strings.ToLower(r.URL.Host)
	if r.URL.Scheme == "https" {
		return strings.TrimSuffix(host, ":443")
	}
	return strings.TrimSuffix(host, ":80")
}

// modelOf returns the language model that r calls, or "". The model is unknown if it may be
// in a body that cannot be read ahead.
func modelOf(r *http.Request) (name string, unknown bool) {
	if !model.MayBeInBody(r.Method, r.URL.Path) || !hasBody(r) {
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
