package rpc

import (
	"encoding/binary"
	"time"
)

// Two messages are all that noren writes in protobuf, which is not worth a dependency.

const (
	retryInfoType     = "google.rpc.RetryInfo"
	retryInfoURL      = "type.googleapis.com/" + retryInfoType
	maxRetryInfoBytes = 32
)

// The wire types of a field.
const (
	varintType = 0
	bytesType  = 2
)

// appendStatus adds a google.rpc.Status, with a RetryInfo as its one detail.
func appendStatus(dst []byte, e *Error) []byte {
	var info [maxRetryInfoBytes]byte
	var buffer [len(retryInfoURL) + 2*maxRetryInfoBytes]byte
	detail := appendBytesField(buffer[:0], 1, retryInfoURL)
	detail = appendBytesField(detail, 2, appendRetryInfo(info[:0], e.RetryAfter))

	dst = appendNumberField(dst, 1, uint64(e.Code))
	dst = appendBytesField(dst, 2, e.Message) // clients prefer it to Grpc-Message
	return appendBytesField(dst, 3, detail)
}

// appendRetryInfo adds a google.rpc.RetryInfo, whose one field is a Duration.
func appendRetryInfo(dst []byte, delay time.Duration) []byte {
	var buffer [maxRetryInfoBytes]byte
	duration := appendNumberField(buffer[:0], 1, uint64(delay/time.Second))
	duration = appendNumberField(duration, 2, uint64(delay%time.Second))
	return appendBytesField(dst, 1, duration)
}

func appendNumberField(dst []byte, field byte, value uint64) []byte {
	dst = append(dst, field<<3|varintType)
	return binary.AppendUvarint(dst, value)
}

func appendBytesField[Text string | []byte](dst []byte, field byte, value Text) []byte {
	dst = append(dst, field<<3|bytesType)
	dst = binary.AppendUvarint(dst, uint64(len(value)))
	return append(dst, value...)
}
