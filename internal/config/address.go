package config

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/idna"

	"github.com/noren/noren/internal/request"
)

// ParseListen reads an address to listen on. A bare port means loopback.
func ParseListen(text string) (string, error) {
	if !strings.Contains(text, ":") {
		text = "127.0.0.1:" + text
	}
	_, port, err := net.SplitHostPort(text)
	if err != nil || !isPort(port) {
		return "", errors.New("write HOST:PORT, such as 127.0.0.1:8080, or :8080 for every interface")
	}
	return text, nil
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

func isHTTPScheme(scheme string) bool { return scheme == "http" || scheme == "https" }

func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || !isHTTPScheme(u.Scheme) || u.Hostname() == "" {
		return nil, errors.New("write a URL that starts with http:// or https://, such as http://127.0.0.1:9001")
	}
	if u.Port() != "" && !isPort(u.Port()) {
		return nil, errors.New("the port must be at most 65535")
	}
	u.Host = strings.ToLower(u.Host)
	return u, nil
}

// ParseUpstream reads the URL of an API.
func ParseUpstream(text string) (*url.URL, error) {
	u, err := parseURL(text)
	switch {
	case err != nil:
		return nil, err
	case u.User != nil:
		return nil, errors.New("the URL cannot hold credentials; send them in a header")
	case u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("the URL cannot have a query or a fragment")
	}
	return u, nil
}

func parseOrigin(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	u, err := ParseUpstream(text)
	if err != nil || strings.Trim(u.Path, "/") != "" || strings.Contains(u.Host, "*") {
		return "", errors.New(`write a scheme and a host, such as https://app.example.com, or "*"`)
	}
	host, err := idna.ToASCII(strings.TrimSuffix(u.Host, defaultPorts[u.Scheme]))
	return u.Scheme + "://" + host, err
}

// ParseNetwork reads an address or a range.
func ParseNetwork(text string) (netip.Prefix, error) {
	network, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
		network, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return network, errors.New("write an address or a range, such as 10.0.0.0/8, and several as a [list]")
	}
	const mappedBits = 96 // the ::ffff: before an IPv4 address that is written as IPv6
	if network.Addr().Is4In6() && network.Bits() >= mappedBits {
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-mappedBits)
	}
	return network.Masked(), nil
}

var hostPattern = regexp.MustCompile(`^((\*\.)?[\w.-]+|\[[\da-f:.]+\])$`)

func parseHost(text string) (string, error) {
	host, err := idna.ToASCII(strings.ToLower(request.Hostname(text)))
	if err != nil || strings.Contains(text, "/") || !hostPattern.MatchString(host) {
		return "", errors.New("write a host name, such as api.example.com or *.example.com, and several as a [list]")
	}
	return host, nil
}

func parseServiceURL(text string) (string, error) {
	_, err := parseURL(text)
	return text, err
}

func parseHostPort(text string) (string, error) {
	_, port, err := net.SplitHostPort(text)
	lacksHost := strings.HasPrefix(text, ":")
	if err != nil || lacksHost || !isPort(port) || strings.ContainsAny(text, "/@") {
		return "", errors.New("write each address as HOST:PORT, and several as a [list]")
	}
	return text, nil
}
