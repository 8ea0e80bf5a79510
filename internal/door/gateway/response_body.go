package gateway

import (
	"errors"
	"io"
	"slices"

	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/upstream"
)

// responded settles what a response's head decides. It returns the body as the
// caller is to be given it.
func (x *exchange) responded(response *upstream.Response) io.ReadCloser {
	if !x.visit.Needs().Outcome {
		return response
	}
	if response.HasArrived() {
		x.visit.NoteBodyHasArrived()
	}
	costIsPending := x.visit.Responded(response.Status, &response.Header)
	if x.visit.Needs().Cost && !costIsPending {
		x.reattach()
	}
	x.metered = meteredBody{source: response, exchange: x, costIsPending: costIsPending}
	return &x.metered
}

// A meteredBody is an upstream's response on its way to the caller. It settles
// before it hands on the last bytes, so the caller's next request finds its
// slots free and its costs counted.
type meteredBody struct {
	source   *upstream.Response
	exchange *exchange
	ended    bool

	costIsPending bool // so the rest is read even without a caller
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	b.exchange.progress.Transfer.Add(n)
	if b.ended {
		return n, err
	}
	_, _ = b.exchange.visit.Meter().Write(p[:n])
	if err != nil {
		b.end(errors.Is(err, io.EOF))
	}
	return n, err
}

func (b *meteredBody) Close() error {
	if b.costIsPending && !b.ended {
		b.exchange.detached.cancelAfterGrace()
		_, err := io.Copy(b.exchange.visit.Meter(), b.source)
		b.end(err == nil)
	}
	return b.source.Close()
}

func (b *meteredBody) end(complete bool) {
	b.ended = true
	b.exchange.visit.ResponseEnded(complete, b.source.Trailer())
}

// A filteredBody is a stream without the event that noren has asked for.
type filteredBody struct {
	io.ReadCloser
	filter *llm.UsageFilter

	filtered []byte // yet to be read
	err      error  // to follow that
}

func (b *filteredBody) Read(p []byte) (int, error) {
	for len(b.filtered) == 0 && b.err == nil {
		var n int
		n, b.err = b.ReadCloser.Read(p)
		b.filtered = b.filter.Append(b.filtered, p[:n])
		if b.err != nil {
			b.filtered = b.filter.Flush(b.filtered)
		}
	}
	n := copy(p, b.filtered)
	b.filtered = slices.Delete(b.filtered, 0, n)
	if len(b.filtered) > 0 {
		return n, nil
	}
	return n, b.err
}
