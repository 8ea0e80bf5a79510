package sqlitestore

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"

	"github.com/noren/noren/internal/counter"
)

// A recordFile is a nameless file of chunks: a length, and as many bytes of entries.
type recordFile struct {
	handle *os.File
	size   int64
}

const chunkHeaderBytes = 4

func createRecordFile(statePath string) (*recordFile, error) {
	// Windows lets an open file be removed only if it was opened through a Root.
	folder, err := os.OpenRoot(filepath.Dir(statePath))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	name := ".noren-" + rand.Text()
	handle, err := folder.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := folder.Remove(name); err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	return &recordFile{handle: handle}, nil
}

// append adds a chunk. If it fails, the next one takes its place.
func (r *recordFile) append(records []counter.Record) error {
	chunk := make([]byte, chunkHeaderBytes, chunkHeaderBytes+64*len(records))
	chunk = appendEntries(chunk, records...)
	binary.BigEndian.PutUint32(chunk, uint32(len(chunk)-chunkHeaderBytes))
	if _, err := r.handle.WriteAt(chunk, r.size); err != nil {
		return err
	}
	r.size += int64(len(chunk))
	return nil
}

func (r *recordFile) replay(each func([]counter.Record) error) error {
	header := make([]byte, chunkHeaderBytes)
	for offset := int64(0); offset < r.size; {
		if _, err := r.handle.ReadAt(header, offset); err != nil {
			return err
		}
		entries := make([]byte, binary.BigEndian.Uint32(header))
		if _, err := r.handle.ReadAt(entries, offset+chunkHeaderBytes); err != nil {
			return err
		}
		offset += chunkHeaderBytes + int64(len(entries))
		records, err := parseEntries(entries)
		if err != nil {
			return err
		}
		if err := each(records); err != nil {
			return err
		}
	}
	return nil
}

func (r *recordFile) close() {
	if r != nil {
		_ = r.handle.Close() // nothing in it is needed any more
	}
}
