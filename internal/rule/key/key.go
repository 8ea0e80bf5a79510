// Package key says what a limit counts by, and spells that out for one request.
package key

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Kind is a property of a request that can tell callers apart.
type Kind string

// The kinds. Those from Header on take a name.
const (
	IP     Kind = "ip"
	Client Kind = "client"
	Group  Kind = "group"
	User   Kind = "user"
	Host   Kind = "host"
	Method Kind = "method"
	Path   Kind = "path"
	Route  Kind = "route"
	Global Kind = "global"
	Header Kind = "header"
	Cookie Kind = "cookie"
	Query  Kind = "query"
	Param  Kind = "param"
	Claim  Kind = "claim"
)

var (
	plainKinds = []Kind{IP, Client, Group, User, Host, Method, Path, Route, Global}
	namedKinds = []Kind{Header, Cookie, Query, Param, Claim}
)

// A Part is one element of a key.
type Part struct {
	Kind Kind
	Name string
}

// ParsePart reads a part such as "ip" or "header:X-Tenant".
func ParsePart(text string) (Part, error) {
	kind, name, named := strings.Cut(text, ":")
	p := Part{Kind(strings.ToLower(strings.TrimSpace(kind))), strings.TrimSpace(name)}
	switch {
	case strings.Contains(text, ","):
		return p, errors.New("to combine keys, write a list such as [client, path]")
	case slices.Contains(plainKinds, p.Kind) && !named:
		return p, nil
	case !slices.Contains(namedKinds, p.Kind):
		return p, fmt.Errorf("use one of %s, or header:NAME, cookie:NAME, query:NAME, param:NAME or claim:NAME", joinKinds(plainKinds))
	case p.Name == "" || p.Kind != Query && p.Kind != Claim && !httpguts.ValidHeaderFieldName(p.Name):
		return p, fmt.Errorf("write %s:NAME, where NAME is one word", p.Kind)
	case p.Kind == Header:
		if p.Name = http.CanonicalHeaderKey(p.Name); p.Name == "Host" {
			return p, errors.New("write it as host")
		}
	}
	return p, nil
}

func joinKinds(kinds []Kind) string {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = string(kind)
	}
	return strings.Join(names, ", ")
}

// String returns the part as a config writes it.
func (p Part) String() string {
	if p.Name == "" {
		return string(p.Kind)
	}
	return string(p.Kind) + ":" + p.Name
}

// FromCredentials reports whether the part comes from the caller's identity.
func (p Part) FromCredentials() bool { return p.Kind == Client || p.Kind == Group || p.FromToken() }

// FromToken reports whether the part comes from a verified JWT.
func (p Part) FromToken() bool { return p.Kind == User || p.Kind == Claim }

// Secret reports whether the part's value may be a secret, and so is only ever
// kept or shown as a digest.
func (p Part) Secret() bool { return p.Kind == Header || p.Kind == Cookie || p.Kind == Query }

// Optional reports whether a request can lack the part.
func (p Part) Optional() bool { return p.FromCredentials() || p.Secret() || p.Kind == Param }

// A Key is the parts that together name a counter.
type Key []Part

// String lists the parts.
func (k Key) String() string {
	parts := make([]string, len(k))
	for i, part := range k {
		parts[i] = part.String()
	}
	return strings.Join(parts, ", ")
}

// Has reports whether the key has a part of the given kind.
func (k Key) Has(kind Kind) bool {
	return slices.ContainsFunc(k, func(p Part) bool { return p.Kind == kind })
}

// IsAddress reports whether the key counts by address, whatever credentials a
// request carries.
func (k Key) IsAddress() bool {
	return k.Has(IP) && !slices.ContainsFunc(k, func(p Part) bool { return p.FromCredentials() || p.Secret() })
}
