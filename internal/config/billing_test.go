package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestMistakesInOverageAndNotifyAreNamed(t *testing.T) {
	const quota = "limits: [{name: q, key: global, quota: 5/day}]\n"
	const hook = "notify: {url: 'https://example.com/hook', secret: whsec_c2VjcmV0"
	for text, want := range map[string]string{
		"limits: [{name: q, rate: 5/s, overage: allow}]":                  "it is for a quota or bandwidth",
		"limits: [{name: q, quota: 5/day, overage: yes}]":                 "write allow, none, a share",
		"limits: [{name: q, quota: 5/day, overage: -5%}]":                 "cannot be negative",
		"limits: [{name: q, quota: 5/day, overage: $5}]":                  "no money",
		"limits: [{name: q, quota: 5/day}]\n" + hook + "}":                "whose key is made of client",
		"limits: [{name: q, quota: 5/day, overage: allow}]":               "overage cannot be billed",
		quota + hook + ", at: [80]}":                                      "write a percentage",
		quota + hook + ", at: [0%]}":                                      "from 1 to 1000",
		quota + "notify: {url: 'https://example.com/hook'}":               "a secret to sign with",
		quota + "notify: {url: 'https://example.com', secret: 'SECRET!'}": "whsec_ and then base64",
	} {
		if got := fmt.Sprint(problemsOf(t, upstreamLine+text)); !strings.Contains(got, want) || strings.Contains(got, "SECRET!") {
			t.Errorf("%s\ngot %s, want %q", text, got, want)
		}
	}
}
