package meter

import (
	"bytes"
	"encoding/binary"

	"github.com/aws/smithy-go/eventstream"

	"github.com/noren/noren/internal/jsonscan"
)

const (
	// A frame begins with its whole length.
	lengthBytes   = 4
	minFrameBytes = 16

	// maxFrameBytes is far more than the frame that tells the usage has. Longer ones
	// are skipped, so that memory stays bounded.
	maxFrameBytes = 64 << 10
)

// A frameStream passes the payloads of an AWS event stream on to a scanner, each as a
// document of its own.
type frameStream struct {
	scanner *jsonscan.Scanner
	decoder *eventstream.Decoder

	frame    []byte // as far as it has come
	skipping int64  // bytes left of a frame that is too long
}

func (s *frameStream) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		rest = rest[s.consume(rest):]
	}
	return len(p), nil
}

// consume handles at least the first byte of p, and returns how many it has handled.
func (s *frameStream) consume(p []byte) int {
	if s.skipping > 0 {
		n := min(s.skipping, int64(len(p)))
		s.skipping -= n
		return int(n)
	}
	if len(s.frame) < lengthBytes {
		s.frame = append(s.frame, p[0])
		return 1
	}

	length := max(int64(binary.BigEndian.Uint32(s.frame)), minFrameBytes)
	if length > maxFrameBytes {
		s.skipping = length - lengthBytes - 1
		s.frame = s.frame[:0]
		return 1
	}
	n := min(int(length)-len(s.frame), len(p))
	s.frame = append(s.frame, p[:n]...)
	if len(s.frame) == int(length) {
		s.endFrame()
	}
	return n
}

func (s *frameStream) endFrame() {
	if message, err := s.decoder.Decode(bytes.NewReader(s.frame), nil); err == nil {
		s.scanner.Restart()
		_, _ = s.scanner.Write(message.Payload)
	}
	s.frame = s.frame[:0]
}
