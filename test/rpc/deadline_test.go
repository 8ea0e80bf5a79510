package rpc

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"testing"
)

// A client's own timer mostly fires first, and would hide what the gateway answers. This one has none.
func TestADeadlineThatTheServerNoticesFirstIsNoFailureOfItsReplica(t *testing.T) {
	r := newRig(t, plainGateway, grpcGo)
	only := r.startReplica("127.0.0.1:0")
	r.start(noLimits + "\nupstream: http://" + only.address)
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()

	// The service ignores the deadline, so grpc-go resets the stream: before a response, and during one.
	for _, words := range []string{"idle=1s", "a idle=1s"} {
		frame := string([]byte{0, 0, 0, 0, byte(len(words) + 2), '\n', byte(len(words))}) + words
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url+serverStream.path(), strings.NewReader(frame))
		must(t, err)
		request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}, "Grpc-Timeout": {"100m"}}
		response, err := transport.RoundTrip(request)
		must(t, err)
		_, err = io.Copy(io.Discard, response.Body)
		must(t, err)
		must(t, response.Body.Close())
		equal(t, words, cmp.Or(response.Header.Get("Grpc-Status"), response.Trailer.Get("Grpc-Status")), "4")
		equal(t, "the replica is up", r.metric(`noren_upstream_up{replica="`+only.address+`"}`), 1)
	}
	equal(t, "the log", r.logged(2), []int{504, 504})
}
