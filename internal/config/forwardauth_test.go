package config

import (
	"strings"
	"testing"
)

func TestForwardAuthRefusesWhatItCannotEnforce(t *testing.T) {
	const on = "forward_auth: {}\n"
	expectOneProblem(t, map[string]string{
		on + limit("concurrency: 5"):                                  "this concurrency needs the response",
		on + limit("bandwidth: 1GB/day"):                              "this bandwidth needs the response",
		on + limit("rate: 1/s, cost: {header: X-Cost}"):               "this cost needs the response",
		on + limit("rate: 1/s, cost: {json: tokens}"):                 "this cost needs the response",
		on + limit("rate: 1/s, count_if: {status: 401}"):              "this count_if needs the response",
		on + "usage_path: /usage":                                     "cannot be served through forward_auth",
		"forward_auth: {listen: '127.0.0.1:8080'}":                    "where the gateway does",
		"admin: {listen: '127.0.0.1:8082'}\n" + strings.TrimSpace(on): "where admin does",
	})
	problems := problemsOf(t, on+"listen: :80\nlimits: []")
	if len(problems) != 1 || problems[0].Line != 2 || !strings.Contains(problems[0].Message, "the gateway stays closed") {
		t.Errorf("listen without an upstream: %v", problems)
	}
}

func TestForwardAuthNeedsNoUpstream(t *testing.T) {
	c, err := Parse("noren.yaml", []byte("forward_auth: {}\n"+limit("rate: 9/s, cost: 3")))
	if err != nil {
		t.Fatal(err)
	}
	if text := c.Describe(); c.HasGateway() || !strings.HasPrefix(text, "A proxy may ask for decisions at 127.0.0.1:8082.\n") {
		t.Errorf("described as:\n%s", text)
	}
}
