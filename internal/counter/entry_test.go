package counter

import (
	"reflect"
	"testing"
)

func TestAnEntryTakes48Bytes(t *testing.T) {
	if size := reflect.TypeFor[entry]().Size(); size != 48 {
		t.Errorf("an entry takes %d bytes, but keyBytes allows for 48", size)
	}
}
