package rpc

import (
	"net/http"
	"strconv"
)

// A Code says how a call has ended. All three protocols share them.
type Code uint8

// The codes, with gRPC's numbers.
const (
	OK Code = iota
	Canceled
	Unknown
	InvalidArgument
	DeadlineExceeded
	NotFound
	AlreadyExists
	PermissionDenied
	ResourceExhausted
	FailedPrecondition
	Aborted
	OutOfRange
	Unimplemented
	Internal
	Unavailable
	DataLoss
	Unauthenticated
)

const statusClientClosedRequest = 499

// codes holds each code's name in Connect, and the HTTP status that Connect gives it.
var codes = [...]struct {
	name   string
	status int
}{
	OK:                 {"ok", http.StatusOK},
	Canceled:           {"canceled", statusClientClosedRequest},
	Unknown:            {"unknown", http.StatusInternalServerError},
	InvalidArgument:    {"invalid_argument", http.StatusBadRequest},
	DeadlineExceeded:   {"deadline_exceeded", http.StatusGatewayTimeout},
	NotFound:           {"not_found", http.StatusNotFound},
	AlreadyExists:      {"already_exists", http.StatusConflict},
	PermissionDenied:   {"permission_denied", http.StatusForbidden},
	ResourceExhausted:  {"resource_exhausted", http.StatusTooManyRequests},
	FailedPrecondition: {"failed_precondition", http.StatusBadRequest},
	Aborted:            {"aborted", http.StatusConflict},
	OutOfRange:         {"out_of_range", http.StatusBadRequest},
	Unimplemented:      {"unimplemented", http.StatusNotImplemented},
	Internal:           {"internal", http.StatusInternalServerError},
	Unavailable:        {"unavailable", http.StatusServiceUnavailable},
	DataLoss:           {"data_loss", http.StatusInternalServerError},
	Unauthenticated:    {"unauthenticated", http.StatusUnauthorized},
}

// HTTPStatus returns the status that c stands for.
func (c Code) HTTPStatus() int { return codes[c].status }

// CodeFor returns the code for an error that noren would answer with status.
func CodeFor(status int) Code {
	switch status {
	case http.StatusBadRequest:
		return InvalidArgument
	case http.StatusUnauthorized:
		return Unauthenticated
	case http.StatusForbidden:
		return PermissionDenied
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusUnsupportedMediaType:
		return Unimplemented
	case http.StatusRequestTimeout, http.StatusGatewayTimeout:
		return DeadlineExceeded // clients repeat a call that is Unavailable, and this one may have run
	case http.StatusInternalServerError:
		return Internal
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		return Unavailable
	default: // 429, whatever else a limit is set to answer, and a request that is too large
		return ResourceExhausted
	}
}

// codeNumbered reads the value of Grpc-Status. Clients take any other text for Unknown too.
func codeNumbered(text string) Code {
	number, err := strconv.ParseUint(text, 10, 8)
	if err != nil || number >= uint64(len(codes)) {
		return Unknown
	}
	return Code(number)
}

// codeNamed reads the code of a Connect error.
func codeNamed(name string) Code {
	for code := Canceled; code <= Unauthenticated; code++ {
		if codes[code].name == name {
			return code
		}
	}
	return Unknown
}
