package body

import "sync"

// forwarded holds the memory of bodies that have been forwarded in full. Using it again
// spares the collector, which is otherwise much of what a large body costs.
var forwarded sync.Pool

func recycle(data []byte) { forwarded.Put(&data) }

// allocate returns an empty slice with room for size bytes.
func allocate(size int64) []byte {
	data, found := forwarded.Get().(*[]byte)
	if !found {
		return make([]byte, 0, size)
	}
	room := int64(cap(*data))
	if room < size || room > 2*size {
		return make([]byte, 0, size)
	}
	return (*data)[:0:size]
}
