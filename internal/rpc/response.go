package rpc

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"io"

	"github.com/noren/noren/internal/request"
)

// Each frame of a body begins with a byte of flags and four of length.
const (
	prefixBytes = 5

	compressedFlag = 0x01
	connectEndFlag = 0x02
	webTrailerFlag = 0x80
)

// maxEndBytes bounds the frame that holds the status, as sent and once decompressed.
const maxEndBytes = 16 << 10

// A Response finds the code that a call ends with. That comes in the headers if the call
// fails at once. Otherwise gRPC puts it in the trailers, and the others in the body's last
// frame. The zero value is for a response that is not framed.
type Response struct {
	protocol Protocol
	code     Code
	hasCode  bool

	prefix    [prefixBytes]byte // of the current frame
	inPrefix  int               // how much of that has arrived
	remaining uint32            // of the current frame's payload
	end       []byte            // the last frame's payload so far
	done      bool              // the rest of the body can tell nothing

	quantum   [4]byte // of base64
	inQuantum int
}

// Begin reads the headers of a response whose HTTP status is 200.
func (r *Response) Begin(header request.Header) {
	*r = Response{}
	r.protocol, _ = framedProtocol(mediaTypeOf(header))
	r.ReadFields(header)
	r.done = r.hasCode || r.protocol == GRPC || r.protocol == None
}

// IsFramed reports whether the response has a code, or should have had one.
func (r *Response) IsFramed() bool { return r.protocol != None }

// Code returns how the call has ended, once that is known.
func (r *Response) Code() (_ Code, known bool) { return r.code, r.hasCode }

// NeedsBody reports whether the body must be written to r.
func (r *Response) NeedsBody() bool { return r.IsFramed() && !r.done }

// ReadFields looks for the code in headers or trailers.
func (r *Response) ReadFields(fields request.Header) {
	if !r.protocol.HasStatusFields() || r.hasCode {
		return
	}
	if number := firstValue(fields, statusField); number != "" {
		r.setCode(codeNumbered(number))
	}
}

func (r *Response) setCode(code Code) {
	r.code = code
	r.hasCode = true
}

// Write takes the next bytes of the body. It never fails.
func (r *Response) Write(p []byte) (int, error) {
	if r.protocol == GRPCWebText {
		r.readText(p)
	} else {
		r.readFrames(p)
	}
	return len(p), nil
}

// readText decodes four characters at a time, because a server pads wherever it flushes.
func (r *Response) readText(p []byte) {
	for len(p) > 0 && !r.done {
		taken := copy(r.quantum[r.inQuantum:], p)
		p = p[taken:]
		r.inQuantum += taken
		if r.inQuantum < len(r.quantum) {
			return
		}
		r.inQuantum = 0
		var decoded [3]byte
		n, err := base64.StdEncoding.Decode(decoded[:], r.quantum[:])
		r.done = err != nil
		r.readFrames(decoded[:n])
	}
}

func (r *Response) readFrames(p []byte) {
	for len(p) > 0 && !r.done {
		if r.inPrefix < prefixBytes {
			p = r.readPrefix(p)
		} else {
			p = r.readPayload(p)
		}
		if r.inPrefix == prefixBytes && r.remaining == 0 {
			r.endFrame()
		}
	}
}

func (r *Response) readPrefix(p []byte) (rest []byte) {
	taken := copy(r.prefix[r.inPrefix:], p)
	r.inPrefix += taken
	if r.inPrefix == prefixBytes {
		r.remaining = binary.BigEndian.Uint32(r.prefix[1:])
		r.done = r.isLastFrame() && r.remaining > maxEndBytes
	}
	return p[taken:]
}

func (r *Response) readPayload(p []byte) (rest []byte) {
	taken := min(uint64(len(p)), uint64(r.remaining))
	r.remaining -= uint32(taken)
	if r.isLastFrame() {
		r.end = append(r.end, p[:taken]...)
	}
	return p[taken:]
}

func (r *Response) isLastFrame() bool {
	if r.protocol == ConnectStream {
		return r.prefix[0]&connectEndFlag != 0
	}
	return r.prefix[0]&webTrailerFlag != 0
}

func (r *Response) endFrame() {
	r.inPrefix = 0
	if !r.isLastFrame() {
		return
	}
	r.done = true
	end := r.end
	if r.prefix[0]&compressedFlag != 0 {
		end = gunzip(end)
	}
	if r.protocol == ConnectStream {
		r.readConnectEnd(end)
	} else {
		r.readWebTrailers(end)
	}
}

func (r *Response) readConnectEnd(payload []byte) {
	var end struct {
		Error *struct {
			Code string `json:"code"`
		} `json:"error"`
	}
	if json.Unmarshal(payload, &end) != nil {
		return
	}
	if end.Error == nil {
		r.setCode(OK)
	} else {
		r.setCode(codeNamed(end.Error.Code))
	}
}

func (r *Response) readWebTrailers(payload []byte) {
	for line := range bytes.Lines(payload) {
		name, value, _ := bytes.Cut(line, []byte(":"))
		if bytes.EqualFold(name, []byte(statusField)) {
			r.setCode(codeNumbered(string(bytes.TrimSpace(value))))
			return
		}
	}
}

// gunzip returns nil for any other compression, and for too much text.
func gunzip(compressed []byte) []byte {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil
	}
	text, err := io.ReadAll(io.LimitReader(reader, maxEndBytes+1))
	if err != nil || len(text) > maxEndBytes {
		return nil
	}
	return text
}
