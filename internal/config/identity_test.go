package config

import "testing"

func TestPublicKeysNeedAnAudience(t *testing.T) {
	expectOneProblem(t, map[string]string{
		"jwt: {jwks_url: 'https://id.test/jwks'}":                       "jwt needs an audience",
		"jwt: {jwks_url: 'https://id.test/jwks', issuer: us}":           "jwt needs an audience",
		"jwt: {jwks_url: 'https://id.test/jwks', audience: [api, '*']}": "accepts every audience",
	})
	expectValid(t,
		"jwt: {jwks_url: 'https://id.test/jwks', audience: api}\nlimits: []",
		"jwt: {jwks_url: 'https://id.test/jwks', audience: '*'}\nlimits: []",
		"jwt: {secret: ours}\nlimits: []",
	)
}

func expectValid(t *testing.T, configs ...string) {
	t.Helper()
	for _, text := range configs {
		if _, err := Parse("noren.yaml", []byte(upstreamLine+text)); err != nil {
			t.Errorf("%s\n got: %v", text, err)
		}
	}
}
