package config

import (
	"strings"
	"testing"
)

func TestProblemsWithBodiesAndPlacesOfKeys(t *testing.T) {
	expectOneProblem(t, map[string]string{
		limit("rate: 1/s, key: body"):                            "write a field's name",
		limit("rate: 1/s, key: 'body:a..b'"):                     "such as user.email",
		limit("rate: 1/s, key: 'body:items[*].id'"):              "such as user.email",
		limit("rate: 1/s, match: {body: {}}"):                    "needs fields and values",
		limit("rate: 1/s, match: {body: Search}"):                "body",
		limit("rate: 1/s, match: {body: {'a b': c}}"):            "such as user.email",
		limit("rate: 1/s, match: {body: {user: {role: admin}}}"): "with a dot",
		limit("rate: 1/s, match: {body: {a: []}}"):               "empty",
		limit("rate: 1/s, match: {model: 'a, b'}"):               "[list]",
		"routes: [{match: {body: {a: b}}}]":                      "body",
		"max_body: 0B":                                           "between 1 byte and 1GiB",
		"max_body: 2GiB":                                         "between 1 byte and 1GiB",
		"api_key: []":                                            "empty",
		clientOn("pro") + "api_key: [bearer, 'body:key']":        "header:NAME, query:NAME or bearer",
	})
}

func TestForwardAuthRefusesLimitsThatNeedTheBody(t *testing.T) {
	const on = "forward_auth: {}\n"
	expectOneProblem(t, map[string]string{
		on + limit("rate: 1/s, key: 'body:email'"):            "this key needs the request's body",
		on + limit("rate: 1/s, key: [ip, model]"):             "this key needs the request's body",
		on + limit("rate: 1/s, match: {body: {a: b}}"):        "this match needs the request's body",
		on + limit("rate: 1/s, match: {model: m}"):            "this match needs the request's body",
		on + limit("rate: 1/s, except: [{body: {a: b}}]"):     "this except needs the request's body",
		on + limit("quota: 9/day, key: global, cost: tokens"): "this cost needs the response",
	})
}

func TestALimitOnABodyIsDescribedWithoutItsValues(t *testing.T) {
	c, err := Parse("noren.yaml", []byte(upstreamLine+limit("rate: 1/s, key: 'body:user[Email]', match: {body: {code: SECRET}}")))
	if err != nil {
		t.Fatal(err)
	}
	text := c.Describe()
	if !strings.Contains(text, "user.Email in the body") || !strings.Contains(text, "code in the body") || strings.Contains(text, "SECRET") {
		t.Errorf("described as:\n%s", text)
	}
	if c.SuitsForwardAuth() {
		t.Error("it is said to suit forward_auth")
	}
}
