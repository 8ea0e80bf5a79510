package upstream

import (
	"io"
	"testing"

	"github.com/noren/noren/internal/upstream/peertest"
)

func TestOnlyACloseBeforeTheRequestProvesThatItWasNotReceived(t *testing.T) {
	t.Parallel()
	for _, closesFirst := range []bool{true, false} {
		s, replica := connect(t)
		peertest.Must(t, s.queueRequest(s, []byte(get)))
		if closesFirst {
			peertest.Must(t, replica.Close())
		} else {
			go func() { _ = replica.Answer("").Close() }()
		}
		if _, err := s.Read(make([]byte, 1)); err != io.EOF || s.wasClosedBeforeRequest() != closesFirst { //nolint:errorlint // it is never wrapped
			t.Errorf("closing first is %v, but got %v and %v", closesFirst, err, s.wasClosedBeforeRequest())
		}
	}
}
