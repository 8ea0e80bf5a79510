package request

import (
	"math/rand/v2"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

func TestTheCallerIsTheRightmostUntrustedAddress(t *testing.T) {
	const peer = "10.0.0.1"
	for _, test := range []struct{ trusted, header, value, want string }{
		{"10.0.0.0/8", XForwardedFor, "6.6.6.6, 192.0.2.1,10.0.0.2 ,", "192.0.2.1"},
		{"10.0.0.0/8", XForwardedFor, "10.0.0.3, 10.0.0.2", "10.0.0.3"},
		{"10.0.0.0/8", XForwardedFor, "6.6.6.6, unknown, 10.0.0.2", "10.0.0.2"},
		{"10.0.0.0/8", XForwardedFor, `"open, 192.0.2.1`, "192.0.2.1"},
		{"10.0.0.0/8", XForwardedFor, "fe80::1%eth0", "fe80::1"},
		{"172.16.0.0/12", XForwardedFor, "192.0.2.1", peer},
		{"0.0.0.0/0", XForwardedFor, "6.6.6.6, 192.0.2.1", "192.0.2.1"},
		{"10.0.0.0/8", Forwarded, `for=6.6.6.6, For="[2001:db8::1]:4711";proto=https, for=10.0.0.2`, "2001:db8::1"},
		{"10.0.0.0/8", Forwarded, `for="6.6.6.6, for=192.0.2.1;host="a\",for=6.6.6.6;for=6.6.6.6"`, "192.0.2.1"},
		{"10.0.0.0/8", Forwarded, "for=_hidden", peer},
		{"10.0.0.0/8", "X-Real-Ip", "6.6.6.6, 10.0.0.2", "10.0.0.2"},
	} {
		var view View
		err := view.Read(
			&Request{Target: "/", Peer: netip.MustParseAddr("::ffff:" + peer), Header: http.Header{test.header: {test.value}}},
			&Proxies{Trusted: []netip.Prefix{netip.MustParsePrefix(test.trusted)}, Header: test.header})
		if err != nil || view.Addr.String() != test.want {
			t.Errorf("%+v: got %v, %v", test, view.Addr, err)
		}
	}
}

// upstreams are ways in which real servers arrive at a path.
var upstreams = map[string]func(sent string) string{
	"decodes, then cleans": func(sent string) string {
		decoded, _ := url.PathUnescape(sent)
		return path.Clean(decoded)
	},
	"resolves as a browser does": func(sent string) string {
		reference := &url.URL{Path: strings.NewReplacer(`\`, "/", "%2e", ".").Replace(sent)}
		return (&url.URL{Path: "/"}).ResolveReference(reference).Path
	},
	"drops parameters, then cleans": func(sent string) string {
		segments := strings.Split(sent, "/")
		for i := range segments {
			segments[i], _, _ = strings.Cut(segments[i], ";")
		}
		decoded, _ := url.PathUnescape(strings.Join(segments, "/"))
		return path.Clean(decoded)
	},
}

func TestAPathIsCountedAsWhatAnyUpstreamTakesItFor(t *testing.T) {
	pieces := []string{"/", "/", "/", "/..", "/a", "/b", "a", ".", "%2e", "%2F", `\`, ";", ";x"}
	random := rand.New(rand.NewPCG(1, 2))
	// Short paths come first, so that a failure is reported with a small example.
	for length := range 10 {
		for range 2000 {
			var sent strings.Builder
			sent.WriteString("/")
			for range length {
				sent.WriteString(pieces[random.IntN(len(pieces))])
			}
			checkAgainstUpstreams(t, sent.String())
		}
	}
}

func checkAgainstUpstreams(t *testing.T, sent string) {
	t.Helper()
	var p Path
	if p.Read(sent) != nil {
		return
	}
	want := upstreams["decodes, then cleans"](sent)
	if strings.TrimSuffix(p.Normal, "/") != strings.TrimSuffix(want, "/") {
		t.Fatalf("%s is normalised to %s, want %s", sent, p.Normal, want)
	}
	for name, arrive := range upstreams {
		served := arrive(sent)
		if slices.Contains([]string{"/a", "/b", "/a/b"}, served) && p.Readings[0] != served {
			t.Fatalf("an upstream that %s serves %s for %s, which is counted as %q", name, served, sent, p.Readings[0])
		}
	}
}
