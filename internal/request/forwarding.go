package request

import (
	"slices"
	"strings"
)

// ForwardingHeaders are the common headers in which a proxy describes a request.
// They are believed only from a trusted proxy.
var ForwardingHeaders = []string{Forwarded, XForwardedFor, XForwardedHost, XForwardedProto, "X-Real-Ip"}

// AddressHeaders are the headers, besides Forwarded and X-Forwarded-For, in which
// frameworks and libraries look for the caller's address.
var AddressHeaders = []string{
	"Cf-Connecting-Ip", "Cf-Connecting-Ipv6", "Cf-Pseudo-Ipv4", "Client-Ip", "Cloudfront-Viewer-Address",
	"Do-Connecting-Ip", "Fastly-Client-Ip", "Fly-Client-Ip", "Forwarded-For", "Proxy-Client-Ip", "True-Client-Ip",
	"Wl-Proxy-Client-Ip", "X-Appengine-Remote-Addr", "X-Appengine-User-Ip", "X-Azure-Clientip", "X-Azure-Socketip",
	"X-Client-Ip", "X-Cluster-Client-Ip", "X-Envoy-External-Address", "X-Forwarded", "X-Original-Forwarded-For",
	"X-Originating-Ip", "X-Proxyuser-Ip", "X-Real-Ip", "X-Remote-Addr", "X-Remote-Ip", "X-True-Client-Ip",
}

// urlHeaders are those in which frameworks look for the URL that the caller used,
// besides the ones that begin with X-Forwarded-.
var urlHeaders = []string{
	"Cf-Visitor", "Cloudfront-Forwarded-Proto", "Front-End-Https", "X-Arr-Ssl", "X-Envoy-Original-Path", "X-Host",
	"X-Http-Host-Override", "X-Original-Host", "X-Original-Method", "X-Original-Uri", "X-Original-Url",
	"X-Rewrite-Url", "X-Scheme", "X-Script-Name", "X-Url-Scheme",
}

var proxyHeaders = func() map[string]bool {
	set := map[string]bool{}
	for _, name := range slices.Concat(ForwardingHeaders, AddressHeaders, urlHeaders) {
		set[name] = true
	}
	return set
}()

// IsProxyHeader reports whether an API may assume that only a proxy sets the header
// with this canonical name.
func IsProxyHeader(name string) bool {
	return proxyHeaders[name] || strings.HasPrefix(name, "X-Forwarded-")
}

// ForwardedElement returns the last element of the Forwarded header that names the
// caller and no other address, or "".
func (v *View) ForwardedElement() string {
	for _, rest := range slices.Backward(v.Header.Values(Forwarded)) {
		for rest != "" {
			var element string
			rest, element = cutLast(rest, ',')
			if countFold(element, "for=") != 1 {
				continue
			}
			if addr, ok := parseHop(forParameter(element)); ok && addr == v.Addr {
				return element
			}
		}
	}
	return ""
}

// countFold is [strings.Count] in any letter case.
func countFold(text, part string) (count int) {
	for ; len(text) >= len(part); text = text[1:] {
		if strings.EqualFold(text[:len(part)], part) {
			count++
		}
	}
	return count
}
