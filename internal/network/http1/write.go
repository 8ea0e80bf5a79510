package http1

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// AppendField adds one line of a head. Name and value must be valid.
func AppendField(dst []byte, name, value string) []byte {
	dst = append(dst, name...)
	dst = append(dst, ": "...)
	dst = append(dst, value...)
	return append(dst, "\r\n"...)
}

// AppendContentLength adds the field that frames a body of known length.
func AppendContentLength(dst []byte, length int64) []byte {
	dst = append(dst, "Content-Length: "...)
	dst = strconv.AppendInt(dst, length, 10)
	return append(dst, "\r\n"...)
}

// AppendChunked adds the fields that announce a body in chunks, and any trailer behind it.
func AppendChunked(dst []byte, trailerNames []string) []byte {
	if len(trailerNames) > 0 {
		dst = AppendField(dst, "Trailer", strings.Join(trailerNames, ", "))
	}
	return append(dst, "Transfer-Encoding: chunked\r\n"...)
}

// AppendChunk adds nothing for an empty p, since an empty chunk would end the body.
func AppendChunk(dst, p []byte) []byte {
	if len(p) == 0 {
		return dst
	}
	dst = strconv.AppendInt(dst, int64(len(p)), 16)
	dst = append(dst, "\r\n"...)
	dst = append(dst, p...)
	return append(dst, "\r\n"...)
}

// AppendLastChunk ends a body in chunks. The trailer must be clean.
func AppendLastChunk(dst []byte, trailer http.Header) []byte {
	dst = append(dst, "0\r\n"...)
	for _, name := range slices.Sorted(maps.Keys(trailer)) {
		for _, value := range trailer[name] {
			dst = AppendField(dst, name, TrimBlanks(value))
		}
	}
	return append(dst, "\r\n"...)
}
