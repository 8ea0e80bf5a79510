package key

import (
	"cmp"
	"errors"
	"strings"

	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/match"
)

// A Kind is a property of a request that can tell callers apart. A new one needs
// only an entry here: its flags tell the rest of noren how to treat it.
type Kind struct {
	word   string // as a config writes it
	phrase string // as `noren check` says it; NAME stands for the part's name

	naming naming
	origin origin

	optional   bool // a request can lack it
	secret     bool // it is only ever kept or shown as a digest
	caseless   bool // its letter case makes no difference
	perRequest bool // it says what is asked for, not who asks
	inPath     bool // it is, or is part of, the path
	inHeader   bool // the part's name is that of a header
	inBody     bool // it may need the request's body
	usesRoute  bool // it may depend on the request's route
	reportable bool // callers cannot make its values up, so usage is kept under them in clear
	unlogged   bool // the access log's usual fields do not show it; secret implies this

	// read returns the request's value. An error says why the request is malformed.
	read func(from Source, part Part) (string, error)

	// clean, if set, turns what an operator has typed into what read would return.
	clean func(typed string, part Part) string
}

// A naming says what may follow the kind's word, as in header:X-Tenant.
type naming uint8

const (
	unnamed naming = iota
	namedByWord
	namedFreely
	namedByPath // into a body
)

// An origin says what vouches for a value.
type origin uint8

const (
	fromRequest origin = iota
	fromAPIKey
	fromToken
)

// kinds are those that a config can name, in the order of its error messages.
var kinds = []*Kind{IP, Client, Group, User, Host, Method, Path, Route, Model, Global, Header, Cookie, Query, Body, Param, Claim}

// The kinds.
var (
	// IP has no read, because an address is written without being made a string.
	IP = &Kind{word: "ip", phrase: "address"}

	Client = &Kind{word: "client", phrase: "client", origin: fromAPIKey, optional: true, reportable: true, read: readClient}
	Group  = &Kind{word: "group", phrase: "group", origin: fromAPIKey, optional: true, reportable: true, read: readGroup}
	User   = &Kind{word: "user", phrase: "user", origin: fromToken, optional: true, reportable: true, read: readUser}
	Claim  = &Kind{word: "claim", phrase: "NAME claim", naming: namedFreely, origin: fromToken, optional: true, unlogged: true, reportable: true, read: readClaim}

	Global = &Kind{word: "global", perRequest: true, reportable: true, read: readGlobal, clean: cleanGlobal}
	Host   = &Kind{word: "host", phrase: "host", caseless: true, read: readHost, clean: cleanHost}
	Method = &Kind{word: "method", phrase: "method", caseless: true, perRequest: true, read: readMethod}
	Route  = &Kind{word: "route", phrase: "route", perRequest: true, usesRoute: true, reportable: true, read: readRoute}
	Path   = &Kind{word: "path", phrase: "path", caseless: true, perRequest: true, inPath: true, read: readPath, clean: cleanPath}
	Param  = &Kind{
		word: "param", phrase: "{NAME}", naming: namedByWord,
		optional: true, caseless: true, perRequest: true, inPath: true, usesRoute: true, read: readParam, clean: cleanPath,
	}

	Header = &Kind{word: "header", phrase: "NAME header value", naming: namedByWord, optional: true, secret: true, inHeader: true, read: readHeader, clean: cleanHeader}
	Cookie = &Kind{word: "cookie", phrase: "NAME cookie value", naming: namedByWord, optional: true, secret: true, read: readCookie}
	Query  = &Kind{word: "query", phrase: "NAME query value", naming: namedFreely, optional: true, secret: true, read: readQuery}

	Body = &Kind{
		word: "body", phrase: "NAME in the body", naming: namedByPath,
		optional: true, secret: true, perRequest: true, inBody: true, read: readBody, clean: cleanFolded,
	}
	Model = &Kind{word: "model", phrase: "model", optional: true, perRequest: true, inBody: true, reportable: true, read: readModel, clean: cleanFolded}

	// Computed is what a Go function returns; see [ComputedBy].
	Computed = &Kind{word: "func", optional: true, secret: true, read: readComputed}
)

func readClient(from Source, _ Part) (string, error) { return from.Subject.Caller.Client, nil }

// readGroup takes a client without a group for a group of its own.
func readGroup(from Source, _ Part) (string, error) {
	return cmp.Or(from.Subject.Caller.Group, from.Subject.Caller.Client), nil
}

func readUser(from Source, _ Part) (string, error) { return from.Subject.Caller.User, nil }

func readClaim(from Source, part Part) (string, error) {
	return from.Subject.Caller.Claims[part.Name], nil
}

func readGlobal(Source, Part) (string, error) { return "global", nil }

func cleanGlobal(string, Part) string { return "global" }

func readHost(from Source, _ Part) (string, error) { return from.Subject.Hostname, nil }

func cleanHost(typed string, _ Part) string { return request.Hostname(typed) }

func readMethod(from Source, _ Part) (string, error) {
	method := from.Subject.Methods[from.MethodIndex]
	if strings.EqualFold(method, "HEAD") {
		return "GET", nil
	}
	return method, nil
}

func readRoute(from Source, _ Part) (string, error) {
	if route := from.Subject.CountedRoute(from.MethodIndex); route != nil {
		return route.Name, nil
	}
	return "", nil
}

func readPath(from Source, _ Part) (string, error) {
	return cmp.Or(from.Subject.Path.Readings[0], "/"), nil
}

func cleanPath(typed string, _ Part) string { return cmp.Or(strings.TrimSuffix(typed, "/"), "/") }

func readParam(from Source, part Part) (string, error) {
	if value := from.Patterns.Param(from.Subject, part.Name); value != "" {
		return value, nil
	}
	if route := from.Subject.CountedRoute(from.MethodIndex); route != nil {
		return route.Match.Param(from.Subject, part.Name), nil
	}
	return "", nil
}

// readHeader leaves out the scheme of Authorization, which can be respelt at will.
func readHeader(from Source, part Part) (string, error) {
	if part.Name == "Authorization" {
		_, credentials, err := from.Subject.Credentials()
		return credentials, err
	}
	return from.Subject.HeaderValue(part.Name)
}

func cleanHeader(typed string, part Part) string {
	_, credentials, hasScheme := strings.Cut(typed, " ")
	if hasScheme && part.Name == "Authorization" {
		return credentials
	}
	return typed
}

// readCookie allows for browsers, which do send two cookies of one name. That is
// no reason to refuse them, nor to let them skip the limit.
func readCookie(from Source, part Part) (string, error) {
	value, err := from.Subject.CookieValue(part.Name)
	if err != nil {
		return "", errCountByAddress
	}
	return value, nil
}

func readQuery(from Source, part Part) (string, error) { return from.Subject.QueryValue(part.Name) }

func readBody(from Source, part Part) (string, error) {
	return from.Subject.Fields.Get(part.BodyPath()).Single()
}

// maxModelBytes is more than the name of any model has. Unlike a body's other fields,
// the name is kept and shown as it is.
const maxModelBytes = 256

var errLongModel = errors.New("the model's name is too long")

// ModelOf returns the folded name of the language model that a request calls, or "".
func ModelOf(s *match.Subject) (string, error) {
	name, err := s.Model().Single()
	if len(name) > maxModelBytes {
		return "", errLongModel
	}
	return name, err
}

func readModel(from Source, _ Part) (string, error) {
	if from.ModelAs != "" {
		return from.ModelAs, nil
	}
	return ModelOf(from.Subject)
}

func cleanFolded(typed string, _ Part) string { return body.Fold(typed) }

func readComputed(from Source, part Part) (string, error) {
	return from.Cache.compute(part.function, from.Subject.HTTP), nil
}
