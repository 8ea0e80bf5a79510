package body

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"strings"
)

// ErrEncoding means that a body is compressed in a way that cannot be read.
var ErrEncoding = errors.New("the body's Content-Encoding cannot be read; send it plain, or with gzip or deflate")

var errCompression = errors.New("the body is not compressed as its Content-Encoding says")

type encoding uint8

const (
	identity encoding = iota
	gzipped
	deflated
)

// Plain reads the body and undoes its Content-Encoding. It may have up to maxBytes,
// both as sent and when plain. The result is valid until the buffer is released.
func (b *Buffer) Plain(contentEncoding []string, maxBytes int64) ([]byte, error) {
	sent, err := b.readAll(maxBytes)
	if err != nil || len(sent) == 0 {
		return sent, err
	}

	compressed := bytes.NewReader(sent)
	var source io.Reader
	switch strings.ToLower(strings.TrimSpace(strings.Join(contentEncoding, ","))) {
	case "", "identity":
		return sent, nil
	case "gzip", "x-gzip":
		b.encoding = gzipped
		source, err = firstGzipMember(compressed)
	case "deflate":
		b.encoding = deflated
		source, err = zlib.NewReader(compressed)
	default:
		return nil, ErrEncoding
	}
	if err != nil {
		return nil, errCompression
	}

	plain, err := b.fill(source, -1, maxBytes)
	switch {
	case errors.Is(err, ErrTooLarge), errors.Is(err, ErrNoMemory):
		return nil, err
	case err != nil, compressed.Len() > 0: // some servers read what follows the stream, and some do not
		return nil, errCompression
	default:
		return plain, nil
	}
}

func firstGzipMember(compressed *bytes.Reader) (io.Reader, error) {
	member, err := gzip.NewReader(compressed)
	if err != nil {
		return nil, err
	}
	member.Multistream(false)
	return member, nil
}

// Replace makes an edit of what [Buffer.Plain] has returned the body to be forwarded,
// in the Content-Encoding that it came in.
func (b *Buffer) Replace(plain []byte) {
	var encoded bytes.Buffer
	var encoder io.WriteCloser
	switch b.encoding {
	case gzipped:
		encoder, _ = gzip.NewWriterLevel(&encoded, gzip.BestSpeed)
	case deflated:
		encoder, _ = zlib.NewWriterLevel(&encoded, zlib.BestSpeed)
	default:
		b.sent = plain
		return
	}
	_, _ = encoder.Write(plain) // to memory, which does not fail
	_ = encoder.Close()
	b.sent = encoded.Bytes()
}
