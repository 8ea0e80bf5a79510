// Package rpc knows as much of gRPC, gRPC-Web and Connect as a limiter must: how to
// recognise a call, how to fail it, and how to tell whether it has failed.
package rpc

import (
	"net/http"
	"strings"

	"github.com/noren/noren/internal/request"
)

// A Protocol is a way to make calls over HTTP.
type Protocol uint8

// The protocols. The zero value stands for any other request.
const (
	None Protocol = iota
	GRPC
	GRPCWeb
	GRPCWebText // gRPC-Web with its bodies in base64
	ConnectStream
	ConnectUnary
)

// mediaTypes may each be followed by "+" and the name of a codec.
var mediaTypes = [...]string{
	GRPC:          "application/grpc",
	GRPCWeb:       "application/grpc-web",
	GRPCWebText:   "application/grpc-web-text",
	ConnectStream: "application/connect",
}

// maxCodecBytes bounds the name of a codec that an error repeats.
const maxCodecBytes = 32

// IsFramed reports whether the bodies are streams of messages. The HTTP status of such a
// call is 200 even if it fails.
func (p Protocol) IsFramed() bool { return p != None && p != ConnectUnary }

// HasStatusFields reports whether the call's status is in a field named Grpc-Status.
func (p Protocol) HasStatusFields() bool { return p == GRPC || p == GRPCWeb || p == GRPCWebText }

// A Call is a request in one of the protocols. The zero value is any other request.
type Call struct {
	Protocol Protocol

	// mediaType is that of a framed call. Clients expect a response to repeat its codec.
	mediaType string
}

// CallOf tells which protocol a request is in.
func CallOf(method, target string, header request.Header) Call {
	switch method {
	case http.MethodPost:
		return postedCall(header)
	case http.MethodGet:
		if asksForConnect(target) {
			return Call{Protocol: ConnectUnary}
		}
	}
	return Call{}
}

func postedCall(header request.Header) Call {
	mediaType := mediaTypeOf(header)
	protocol, codec := framedProtocol(mediaType)
	switch {
	case protocol != None && isCodecName(codec):
		return Call{Protocol: protocol, mediaType: mediaType}
	case protocol != None:
		return Call{Protocol: protocol, mediaType: mediaTypes[protocol]}
	case mediaType == "application/proto", firstValue(header, "Connect-Protocol-Version") == "1":
		return Call{Protocol: ConnectUnary}
	default:
		return Call{}
	}
}

// IsGRPC reports whether these are the headers of a message in gRPC itself.
func IsGRPC(header request.Header) bool {
	protocol, _ := framedProtocol(mediaTypeOf(header))
	return protocol == GRPC
}

func asksForConnect(target string) bool {
	const parameter = "connect=v1"
	_, query, _ := strings.Cut(target, "?")
	if !strings.Contains(query, parameter) {
		return false
	}
	for pair := range strings.SplitSeq(query, "&") {
		if pair == parameter {
			return true
		}
	}
	return false
}

func framedProtocol(mediaType string) (_ Protocol, codec string) {
	base, codec, _ := strings.Cut(mediaType, "+")
	for protocol := GRPC; protocol <= ConnectStream; protocol++ {
		if len(base) == len(mediaTypes[protocol]) && strings.EqualFold(base, mediaTypes[protocol]) {
			return protocol, codec
		}
	}
	return None, ""
}

func isCodecName(codec string) bool {
	return len(codec) <= maxCodecBytes && !strings.ContainsFunc(codec, func(c rune) bool {
		isLetter := ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z')
		isDigit := '0' <= c && c <= '9'
		return !isLetter && !isDigit && c != '-' && c != '_' && c != '.'
	})
}

func mediaTypeOf(header request.Header) string {
	mediaType, _, _ := strings.Cut(firstValue(header, "Content-Type"), ";")
	return strings.TrimSpace(mediaType)
}

func firstValue(header request.Header, name string) string {
	if values := header.Values(name); len(values) > 0 {
		return values[0]
	}
	return ""
}
