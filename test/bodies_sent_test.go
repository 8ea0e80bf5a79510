package test

import (
	"compress/gzip"
	"io"
	"strings"
	"testing"
)

// PHP and Go's ParseForm ignore Content-Encoding, and so read a gzip header's comment.
func TestAFormInTheCompressedBytesIsSeenToo(t *testing.T) {
	r := start(t, "limits: ["+byEmail+"]")
	var sent strings.Builder
	encoder := gzip.NewWriter(&sent)
	encoder.Comment = "&email=ann@example.com&"
	_, _ = io.WriteString(encoder, "email=decoy")
	r.must(encoder.Close())
	r.expectPosted("400", postingOf(sent.String(), formType, "Content-Encoding: gzip"))
}
