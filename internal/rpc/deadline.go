package rpc

import (
	"strconv"
	"time"

	"github.com/noren/noren/internal/request"
)

var timeoutUnits = map[byte]time.Duration{
	'H': time.Hour, 'M': time.Minute, 'S': time.Second,
	'm': time.Millisecond, 'u': time.Microsecond, 'n': time.Nanosecond,
}

// CodeOfCancellation returns the code of a gRPC call with these request headers, which
// its server has cancelled after so long.
func CodeOfCancellation(header request.Header, elapsed time.Duration) Code {
	timeout := firstValue(header, "Grpc-Timeout")
	if timeout == "" {
		return Canceled
	}
	last := len(timeout) - 1
	unit, isUnit := timeoutUnits[timeout[last]]
	count, err := strconv.ParseInt(timeout[:last], 10, 64)
	if isUnit && err == nil && int64(elapsed/unit) >= count {
		return DeadlineExceeded
	}
	return Canceled
}
