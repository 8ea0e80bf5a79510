package rpc_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/rpc"
)

func typed(contentType string) http.Header { return http.Header{"Content-Type": {contentType}} }

func fieldsOf(call rpc.Call, e *rpc.Error) http.Header {
	var fields header.Fields
	call.AddFields(&fields, e)
	h := http.Header{}
	fields.MergeInto(h)
	return h
}

func TestWhichRequestsAreCalls(t *testing.T) {
	for _, c := range []struct {
		method, target string
		header         http.Header
		want           rpc.Protocol
		answeredAs     string
	}{
		{"POST", "/", typed("application/grpc"), rpc.GRPC, "application/grpc"},
		{"POST", "/", typed("Application/GRPC+json ; charset=utf-8"), rpc.GRPC, "Application/GRPC+json"},
		{"POST", "/", typed("application/grpc+x,text/html"), rpc.GRPC, "application/grpc"},
		{"POST", "/", typed("application/grpc+" + strings.Repeat("x", 100)), rpc.GRPC, "application/grpc"},
		{"POST", "/", typed("application/grpc-web+proto"), rpc.GRPCWeb, "application/grpc-web+proto"},
		{"POST", "/", typed("application/grpc-web-text"), rpc.GRPCWebText, "application/grpc-web-text"},
		{"POST", "/", typed("application/connect+json"), rpc.ConnectStream, "application/connect+json"},
		{"POST", "/", typed("application/proto"), rpc.ConnectUnary, "application/json"},
		{"POST", "/", http.Header{"Connect-Protocol-Version": {"1"}}, rpc.ConnectUnary, "application/json"},
		{"GET", "/?encoding=json&connect=v1", nil, rpc.ConnectUnary, "application/json"},
		{"GET", "/?reconnect=v1", nil, rpc.None, ""},
		{"GET", "/", typed("application/grpc"), rpc.None, ""},
		{"POST", "/", typed("application/grpcx"), rpc.None, ""},
		{"POST", "/", typed("application/json"), rpc.None, ""},
	} {
		call := rpc.CallOf(c.method, c.target, c.header)
		if got := fieldsOf(call, &rpc.Error{}).Get("Content-Type"); call.Protocol != c.want || got != c.answeredAs {
			t.Errorf("%v: got %d, answered as %q", c, call.Protocol, got)
		}
	}
}

func TestAMessageStaysText(t *testing.T) {
	const message = "100% \"é\"\\\r\nX-Other: 1"
	e := &rpc.Error{Code: rpc.InvalidArgument, Message: []byte(message)}

	field := fieldsOf(rpc.CallOf("POST", "/", typed("application/grpc")), e).Get("Grpc-Message")
	if decoded, _ := url.PathUnescape(field); decoded != message || strings.ContainsAny(field, "\r\né") {
		t.Errorf("in gRPC: %q", field)
	}
	var decoded struct{ Message string }
	body := rpc.Call{Protocol: rpc.ConnectUnary}.AppendBody(nil, e)
	if err := json.Unmarshal(body, &decoded); err != nil || decoded.Message != message {
		t.Errorf("in Connect: %s", body)
	}
}

func frame(flags byte, payload string) string {
	return string(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(payload)))) + payload
}

func gzipped(text string) string {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return compressed.String()
}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestTheCodeInABodyIsFoundHoweverThatIsSplit(t *testing.T) {
	const web, connect, none = "application/grpc-web", "application/connect+json", 0
	decoy := frame(0, frame(0x80, "grpc-status: 5")+frame(2, "{}")) + frame(0, "")
	for name, c := range map[string]struct {
		contentType, body string
		want              int
	}{
		"trailers":          {web, decoy + frame(0x80, "x: y\r\ngrpc-status: 16\r\n"), 401},
		"in gzip":           {web, frame(0x81, gzipped("Grpc-Status:7")), 403},
		"in base64":         {web + "-text", inBase64(frame(0, "ab")) + inBase64(decoy) + inBase64(frame(0x80, "grpc-status:8")), 429},
		"a code of its own": {web, frame(0x80, "grpc-status: 99"), 500},
		"a good end":        {connect, decoy + frame(2, "{}"), 200},
		"an error":          {connect, frame(3, gzipped(`{"error": {"code": "not_found"}}`)), 404},
		"an unnamed error":  {connect, frame(2, `{"error": {"code": "ok"}}`), 500},
		"cut off":           {web, decoy + frame(0x80, "grpc-status: 16")[:19], none},
		"not base64":        {web + "-text", frame(0x80, "grpc-status: 0"), none},
		"not gzip":          {connect, frame(3, "{}"), none},
		"too long":          {web, frame(0x80, "grpc-status: 0\r\n"+strings.Repeat(" ", 16<<10)), none},
		"too long in gzip":  {web, frame(0x81, gzipped("grpc-status: 0\r\n"+strings.Repeat(" ", 16<<10))), none},
		"not a call":        {"text/plain", frame(0x80, "grpc-status: 5"), none},
	} {
		for size := 1; size <= 100; size++ {
			var response rpc.Response
			response.Begin(typed(c.contentType))
			for part := range slices.Chunk([]byte(c.body), size) {
				_, _ = response.Write(part)
			}
			got := none
			if code, known := response.Code(); known {
				got = code.HTTPStatus()
			}
			if got != c.want {
				t.Fatalf("%s, in parts of %d: got %d, want %d", name, size, got, c.want)
			}
		}
	}
}
