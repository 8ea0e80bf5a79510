package meter

import "bytes"

// events passes the data of server-sent events on to a scanner, each event as a
// document of its own.
type events struct {
	data *scanner

	matched int  // bytes of dataField that the line has begun with
	other   bool // the line is some other field
	afterCR bool
}

const dataField = "data:"

func (e *events) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		c, afterCR := rest[0], e.afterCR
		e.afterCR = c == '\r'
		n := 1
		switch {
		case c == '\n' && afterCR:
		case c == '\n' || c == '\r':
			if e.matched == 0 && !e.other {
				e.data.restart()
			} else {
				e.data.endWord()
			}
			e.matched, e.other = 0, false
		case e.other || e.matched == len(dataField):
			if n = bytes.IndexAny(rest, "\r\n"); n < 0 {
				n = len(rest)
			}
			if !e.other {
				_, _ = e.data.Write(rest[:n])
			}
		case c == dataField[e.matched]:
			e.matched++
		case e.matched > 0 || c != 0xef && c != 0xbb && c != 0xbf: // a BOM may open the stream
			e.other = true
		}
		rest = rest[n:]
	}
	return len(p), nil
}
