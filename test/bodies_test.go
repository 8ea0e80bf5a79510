package test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	jsonType      = "Content-Type: application/json"
	formType      = "Content-Type: application/x-www-form-urlencoded"
	multipartType = "Content-Type: multipart/form-data; boundary=----WebKitFormBoundary7MA4YWxk"
	inChunks      = "Transfer-Encoding: chunked"
)

// A posting is a request with a body.
type posting struct {
	target, body string
	headers      []string
}

func postingOf(body string, headers ...string) posting {
	return posting{target: "/login", body: body, headers: headers}
}

func (p posting) to(target string) posting {
	p.target = target
	return p
}

func (r *rig) submit(p posting, moreHeaders ...string) reply {
	req := r.request("POST "+p.target, strings.NewReader(p.body), slices.Concat(p.headers, moreHeaders)...)
	if req.Header.Get("Transfer-Encoding") != "" {
		req.ContentLength = -1
	}
	return r.do(req)
}

// expectPosted sends a posting once for each status in want, such as "200 429".
func (r *rig) expectPosted(want string, p posting, moreHeaders ...string) (last reply) {
	r.Helper()
	for status := range strings.FieldsSeq(want) {
		if last = r.submit(p, moreHeaders...); fmt.Sprint(last.Status) != status {
			r.Errorf("%s %.200q %q: got %d, want %s of [%s]\n%.200s", p.target, p.body, p.headers, last.Status, status, want, last.Body)
		}
	}
	return last
}

func compressedAs(encoding, body string, headers ...string) posting {
	var compressed bytes.Buffer
	var encoder io.WriteCloser
	if encoding == "gzip" {
		encoder = gzip.NewWriter(&compressed)
	} else {
		encoder = zlib.NewWriter(&compressed)
	}
	_, _ = io.WriteString(encoder, body)
	_ = encoder.Close()
	return postingOf(compressed.String(), append(headers, "Content-Encoding: "+encoding)...)
}

// multipartOf takes each part's parameters and then its content.
func multipartOf(parts ...string) posting {
	const boundary = "------WebKitFormBoundary7MA4YWxk"
	var form strings.Builder
	for part := range slices.Chunk(parts, 2) {
		fmt.Fprintf(&form, "%s\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n", boundary, part[0], part[1])
	}
	return postingOf(form.String()+boundary+"--\r\n", multipartType)
}

func inUTF16(ascii string) string { return strings.Join(strings.Split(ascii, ""), "\x00") + "\x00" }

const annsLogin = `{"email":"ann@example.com","password":"guess"}`

// plainSpellings all give ann@example.com as the email, and no other.
var plainSpellings = sync.OnceValue(func() []posting {
	return []posting{
		postingOf(annsLogin, jsonType),
		postingOf(annsLogin, jsonType, inChunks),
		postingOf(annsLogin),
		postingOf(annsLogin, formType),
		postingOf(annsLogin, "Content-Type: text/plain"),
		postingOf("\ufeff \n"+annsLogin, jsonType),
		postingOf("["+annsLogin+"]", jsonType),
		postingOf("{}\n"+annsLogin, "Content-Type: application/x-ndjson"),
		postingOf(`{"\u0065mail":"\u0061nn\u0040example.com"}`, jsonType),
		postingOf(`{"EMAIL":"ann@example.com"}`, jsonType),
		postingOf(`{"email":" Ann@Example.COM\t"}`, jsonType),
		postingOf(`{"email":"ａnn@example.com"}`, jsonType),
		postingOf(`{"email":["ann@example.com"]}`, jsonType),
		postingOf(`{"email":"ann@example.com","email":"ANN@example.com"}`, jsonType),
		postingOf(`{"padding":"`+strings.Repeat("x", 70_000)+`","email":"ann@example.com"}`, jsonType),
		postingOf("email=ann%40example.com", formType),
		postingOf("email=ann%40example.com"),
		postingOf("x=1;%45mail[]=+%61nn@example.com", formType),
		postingOf("{}", jsonType).to("/login?email=ann%40example.com"),
		postingOf("").to("/login?Email=ann@example.com"),
		compressedAs("gzip", annsLogin, jsonType),
		compressedAs("gzip", annsLogin, jsonType, inChunks),
		compressedAs("deflate", annsLogin, jsonType),
		multipartOf(`name="photo"; filename="a.png"`, "\x89PNG", `name="email"`, "ann@example.com"),
	}
})

// doubtfulSpellings give ann@example.com to some APIs, and another email or none to others.
func doubtfulSpellings() []posting {
	return []posting{
		postingOf(`{"email":"decoy","email":"ann@example.com"}`, jsonType),
		postingOf(`{"email":"ann@example.com","Email":"decoy"}`, jsonType),
		postingOf(`[{"email":"decoy"},`+annsLogin+`]`, jsonType),
		postingOf(`{"email":{"$eq":"ann@example.com"}}`, jsonType),
		postingOf(`{"email":"decoy"}`, jsonType).to("/login?email=ann@example.com"),
		postingOf(`{"email":"decoy","x":"&email=ann@example.com&"}`, formType),
		postingOf(`{email:'ann@example.com'}`),
		postingOf("/**/" + annsLogin),
		postingOf("email=decoy&email=ann@example.com", formType),
		postingOf("email=ann@example.com", jsonType),
		postingOf(inUTF16(annsLogin), jsonType),
		postingOf("\xff\xfe" + inUTF16(annsLogin)),
		postingOf(`{"+AGU-mail":"ann@example.com"}`, jsonType+"; charset=utf-7"),
		multipartOf(`name="email"`, "decoy", `name="EMAIL"`, "ann@example.com"),
		multipartOf(`name="x"; name*=utf-8''email`, "ann@example.com"),
	}
}

func TestGuessesAtOneAccountCountTogetherFromAnyAddress(t *testing.T) {
	r := start(t, proxied+`limits: [{name: account, key: "body:email", rate: 5/15m, match: {path: /login}}]`)
	for i, want := range strings.Fields(times(5, "200") + times(25, "429")) {
		r.expectPosted(want, postingOf(annsLogin, jsonType), from(fmt.Sprint("203.0.113.", i)))
	}
	equal(r, "guesses that reached the API", r.received.Load(), 5)
	r.expectPosted("200", postingOf(`{"email":"bob@example.com"}`, jsonType), from("203.0.113.1"))
	r.expectPosted(times(5, "200")+"429", postingOf("{}", jsonType), from("203.0.113.1"))
	r.expectPosted("200", postingOf("{}", jsonType), from("203.0.113.2"))
}

func TestNoSpellingOfABodyBuysAFreshAllowance(t *testing.T) {
	r := start(t, `limits: [{name: account, key: "body:email", rate: 1/h}]`)
	r.expectPosted("200", postingOf(annsLogin, jsonType))
	for _, p := range plainSpellings() {
		r.expectPosted("429", p)
	}
	for _, p := range doubtfulSpellings() {
		r.expectPosted("400", p)
	}
	equal(r, "requests that reached the API", r.received.Load(), 1)
}

func TestNoSpellingOfABodySlipsPastAMatch(t *testing.T) {
	r := start(t, `limits:
  - {name: ann, rate: 0/h, match: {body: {email: ann@example.com}}}
  - {name: old, rate: 0/h, match: {body: {version: 1.0, user.admin: true}}}`)
	for _, p := range slices.Concat(plainSpellings(), doubtfulSpellings()) {
		r.expectPosted("429", p)
	}
	for _, version := range []string{`1.0`, `"1.0"`, `1`, `10e-1`} {
		r.expectPosted("429", postingOf(`{"version":`+version+`,"user":{"admin":true}}`, jsonType))
	}
	r.expectPosted("429", postingOf("version=1.0&user[admin]=TRUE", formType))
	r.expectPosted("200", postingOf(`{"email":"bob@example.com","version":1.0}`, jsonType))
}

func TestAnExceptionTakesOnlyABodyThatIsBeyondDoubt(t *testing.T) {
	r := start(t, `limits: [{name: all, rate: 0/h, except: {body: {call.name: ping}}}]`)
	const ping = `{"call":{"name":"ping"}}`
	for _, p := range []posting{
		postingOf(ping, jsonType),
		compressedAs("gzip", ping, jsonType),
		postingOf("call%5Bname%5D=ping", formType),
		multipartOf(`name="call[name]"`, "ping"),
	} {
		r.expectPosted("200", p)
	}
	for _, p := range []posting{
		postingOf(""),
		postingOf(ping),
		postingOf(ping, formType),
		postingOf("["+ping+",{}]", jsonType),
		postingOf(ping+"{}", jsonType),
		postingOf(`{"call":{"name":"PING"}}`, jsonType),
		postingOf(`{"call":{"name":"ping "}}`, jsonType),
		postingOf(`{"call":{"Name":"ping"}}`, jsonType),
		postingOf(`{"call":{"name":"ping","name":"search"}}`, jsonType),
		postingOf(`{"call":{"name":"ping"},"call":{}}`, jsonType),
		postingOf("{}", jsonType).to("/?call.name=ping"),
		postingOf(ping, jsonType).to("/?call.name=search"),
		postingOf("call[name]&call[name]=ping", formType),
		multipartOf(`name="call[name]"; filename="f"`, "ping"),
	} {
		r.expectPosted("429", p)
	}
}

func TestAModelIsAKeyAndACondition(t *testing.T) {
	r := start(t, `limits: [{name: large, key: model, rate: 1/h, match: {model: "large-*"}, except: {model: large-free}}]`)
	r.expectPosted("200 429", postingOf(`{"model":"large-1"}`, jsonType))
	r.expectPosted("429", postingOf(`{"Model":" LARGE-\u0031"}`))
	r.expectPosted("200 429", postingOf(`{"model":"large-2"}`, jsonType))
	r.expectPosted("200 200", postingOf(`{"model":"small"}`, jsonType))
	r.expectPosted("200 200", postingOf(`{"model":"large-free"}`, jsonType))
	r.expectPosted("400", postingOf(`{"model":"small","model":"large-1"}`, jsonType))
	r.expectPosted("400", postingOf(`{"model":"large-`+strings.Repeat("x", 300)+`"}`, jsonType))
	r.logged(11)
	equal(r, "the log names the model", strings.Contains(r.access.String(), `"key":"large-1"`), true)
}

func TestOrdinaryBodiesAreNeitherRefusedNorMatched(t *testing.T) {
	r := start(t, `limits:
  - {name: search, rate: 0/h, match: {body: {operationName: Search}}}
  - {name: account, key: "body:email", rate: 100/h}`)
	for _, p := range []posting{
		postingOf("utf8=%E2%9C%93&token=a%2Bb%3D%3D&email=ann%40example.com&remember=0&remember=1&go.x=3", formType),
		postingOf("email=ann@example.com&password=50%;off&flag", formType),
		postingOf("email=j%F6rg%40example.com", formType+"; charset=ISO-8859-1"),
		postingOf("name=%95%5C%8E%A6&email=ann%40example.com", formType+"; charset=Shift_JIS"),
		postingOf(`{"operationName":"Feed","variables":{"operationName":"Search","next":"/?a&email=b"}}`, jsonType+";charset=UTF-8"),
		postingOf("", jsonType),
		postingOf("", multipartType),
		postingOf("42", jsonType),
		postingOf("An email about operationName.", "Content-Type: text/plain;charset=UTF-8"),
		postingOf("[12:00:01] started\n", "Content-Type: text/plain"),
		postingOf("\xff\xfe"+inUTF16("a,b\r\n"), "Content-Type: text/csv"),
		postingOf(`{\rtf1\ansi Hello}`, "Content-Type: application/rtf"),
		postingOf("<email>ann@example.com</email>", "Content-Type: application/xml"),
		postingOf("\x00\x00\x00 ftypisom\x00\x00\x02\x00", "Content-Type: video/mp4"),
		postingOf("\x00\x00\x00\x00\x05\x0a\x03ann", "Content-Type: application/grpc-web+proto"),
		postingOf(strings.Repeat("{", 1000), "Content-Type: application/octet-stream"),
		postingOf("--b\r\nContent-Type: application/json\r\n\r\n{}\r\n--b--", "Content-Type: multipart/related; boundary=b"),
		multipartOf(),
		multipartOf("name=\"\x95\\\"", "\x95\\\x8e\xa6", `name="file"; filename="end\"`, "text"),
		multipartOf(`name="email"`, "ann@example.com", `name="file"; filename="résumé; %22v2%22.json"`, `{"operationName":"Search"}`),
		multipartOf(`name="file"; filename=""`, "", `name="file"; filename="C:\Users\ann\a.bin"`, strings.Repeat("\x00\xff\r\n--", 20_000)),
	} {
		r.expectPosted("200", p)
	}
}

func TestABodysValueShowsOnlyAsADigest(t *testing.T) {
	r := start(t, adminOnLoopback+`limits: [{name: account, key: "body:email", rate: 1/h}]`)
	login := postingOf(`{"email":"Secret@example.com"}`, jsonType)
	shown := r.expectPosted("200 429", login).Body
	records := r.logged(2)
	digest := cmp.Or(records[0].Key, records[1].Key)
	status := r.askAdmin("/api/status", "").Body
	if !strings.HasPrefix(digest, "sha256:") || !strings.Contains(status, digest) {
		t.Errorf("the log has the key %q, and the dashboard %s", digest, status)
	}

	for _, typed := range []string{"secret@example.com", " SECRET@example.com", digest} {
		usage := r.actOnKey("usage", "account", typed)
		equal(r, "what remains of "+typed, usage.Remaining, 0)
		shown += fmt.Sprint(usage, r.actOnKey("reset", "account", typed))
		r.expectPosted("200 429", login)
	}
	shown += r.expectPosted("400", postingOf("email=secret1&email=secret2", formType)).Body
	r.logged(9)
	shown += status + r.askAdmin("/metrics", "").Body + r.access.String() + r.stderr.String()
	if strings.Contains(strings.ToLower(shown), "secret") {
		t.Errorf("a value shows in:\n%s", shown)
	}
}
