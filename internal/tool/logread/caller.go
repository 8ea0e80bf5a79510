package logread

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"regexp"
	"strings"

	"github.com/noren/noren/internal/request"
)

// parseAddr reads an address, which may have brackets or a port.
func parseAddr(text string) (netip.Addr, bool) {
	text = strings.TrimSpace(text)
	if addr, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return addr, true
	}
	withPort, err := netip.ParseAddrPort(text)
	return withPort.Addr(), err == nil
}

// IsInternal reports whether addr is private or loopback, as a site's own proxies are.
func IsInternal(addr netip.Addr) bool { return addr.IsPrivate() || addr.IsLoopback() }

// The last label of a name begins with a letter, which tells it from a damaged address.
var (
	hostName    = regexp.MustCompile(`^([\w-]+\.)*[A-Za-z][\w-]*\.?$`)
	virtualHost = regexp.MustCompile(`^[\w.*-]+(:\d+)?$`)
)

// setCaller reads an address, a list of them, or a host name with a dot in it.
func (e *Entry) setCaller(text string) (ok bool) {
	if strings.Contains(text, ",") {
		return e.setCallerFromList(text)
	}
	e.Addr, ok = parseAddr(text)
	return ok || (strings.Contains(text, ".") && e.setCallerName(text))
}

func (e *Entry) setCallerName(text string) bool {
	if !hostName.MatchString(text) {
		return false
	}
	e.CallerName = strings.ToLower(text)
	return true
}

// setCallerFromList reads an X-Forwarded-For that is logged in place of the peer. Internal
// addresses at its end are the site's own proxies. What stands before the first public
// one may be forged, so it is left in the header, for trusted_proxies to judge.
func (e *Entry) setCallerFromList(list string) bool {
	e.Header.remove(request.XForwardedFor)
	for {
		comma := strings.LastIndexByte(list, ',')
		addr, ok := parseAddr(list[comma+1:])
		if !ok {
			return e.Addr.IsValid()
		}
		e.Addr = addr
		list = list[:max(comma, 0)]
		if !IsInternal(addr) {
			e.Header.add(request.XForwardedFor, list)
			return true
		}
	}
}

var errTwoAddresses = errors.New("it begins with two addresses, and either may be the caller's; name them with --format")

// setLeadingFields reads what stands before the time in the common format: a virtual host
// that may be left out, the caller, the identd field, and the user.
func (e *Entry) setLeadingFields(text string) error {
	first, afterFirst := cutWord(text)
	second, afterSecond := cutWord(afterFirst)
	if isPresent(second) && e.setLeadingCaller(second, afterSecond) {
		return e.setVirtualHost(first)
	}
	if !e.setLeadingCaller(first, afterFirst) {
		return errNoAddress
	}
	return nil
}

// setLeadingCaller takes a name without a dot only if just the two other fields follow it.
func (e *Entry) setLeadingCaller(caller, identAndUser string) bool {
	isTwoWords := strings.Count(identAndUser, " ") == 1
	found := e.setCaller(caller) || (isTwoWords && e.setCallerName(caller))
	if _, user, _ := strings.Cut(identAndUser, " "); found && isPresent(user) {
		e.User = user
	}
	return found
}

// setVirtualHost reads what stands before a field that has been taken for the caller.
// If it is an address too, it is the server's, a proxy's, or the real caller's.
func (e *Entry) setVirtualHost(text string) error {
	var other Entry
	isAddress := other.setCaller(text) && other.Addr.IsValid()
	switch {
	case !isAddress && !virtualHost.MatchString(text):
		return errFormat
	case !isAddress || hasPort(text):
		e.Host = text
	case IsInternal(other.Addr) && !IsInternal(e.Addr), other.Addr == e.Addr:
	case IsInternal(e.Addr) && !IsInternal(other.Addr):
		e.setCaller(text)
	default:
		return errTwoAddresses
	}
	return nil
}

// hasPort is true of "192.0.2.1:443", and of "2001:db8::1:443" as Apache writes it.
func hasPort(text string) bool {
	colon := strings.LastIndexByte(text, ':')
	if colon < 0 || strings.Trim(text[colon+1:], "0123456789") != "" {
		return false
	}
	_, isAddress := parseAddr(text[:colon])
	return isAddress
}

func cutWord(text string) (word, rest string) {
	end := wordEnd(text)
	return text[:end], strings.TrimPrefix(text[end:], " ")
}

// wordEnd returns the index of the first space that is not within a list such as "a, b".
func wordEnd(text string) int {
	for i := range len(text) {
		if text[i] == ' ' && (i == 0 || text[i-1] != ',') {
			return i
		}
	}
	return len(text)
}

// addTrailingForwardedFor looks for the header in the first and the last of the fields that
// follow a format's own. An address with a port there is an upstream's.
func (e *Entry) addTrailingForwardedFor(fields string) {
	fields = strings.TrimSpace(fields)
	for fields != "" {
		value, rest := cutWord(fields)
		if e.addForwardedFor(value) || rest == "" {
			return
		}
		fields = lastWord(rest)
	}
}

func lastWord(text string) (word string) {
	for text != "" {
		word, text = cutWord(text)
	}
	return word
}

func (e *Entry) addForwardedFor(value string) bool {
	if name, rest, isNamed := strings.Cut(value, "="); isNamed {
		name = plainName(name)
		if name != "xff" && !strings.HasSuffix(name, "forwardedfor") {
			return false
		}
		value = rest
	}
	value = strings.Trim(value, `"`)
	if !isPresent(value) {
		return false
	}
	lastHop := value[strings.LastIndexByte(value, ',')+1:]
	if _, err := netip.ParseAddr(strings.TrimSpace(lastHop)); err != nil {
		return false
	}
	e.Header.add(request.XForwardedFor, value)
	return true
}

// standIns give each caller that is logged by name an address of its own, in the
// reserved range 240.0.0.0/4.
type standIns map[string]netip.Addr

func (s standIns) addressOf(name string) netip.Addr {
	addr, known := s[name]
	if !known {
		var bytes [4]byte
		binary.BigEndian.PutUint32(bytes[:], 240<<24+uint32(len(s)))
		addr = netip.AddrFrom4(bytes)
		s[strings.Clone(name)] = addr
	}
	return addr
}
