package sqlitestore

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"

	"github.com/noren/noren/internal/counter"
)

// spareSlack is how much a spare may grow, beyond twice the table, until it is renewed.
const spareSlack = 16 << 20

// A spare is a second copy of the counters table, in a file that has no name and
// so cannot be deleted or overwritten. Without it, copying something over the
// state file would destroy every quota that is not in memory.
//
// Each write to the table is appended to it. To shed old states it starts a new
// file now and then, and copies the table there step by step.
type spare struct {
	previous *recordFile // needed until the table has been copied to current
	current  *recordFile

	copying     bool
	copiedUpTo  []byte // an ID
	copiedBytes int64
}

// renew starts a new file beside the state file.
func (s *spare) renew(statePath string) error {
	fresh, err := createRecordFile(statePath)
	if err != nil {
		return err
	}
	*s = spare{previous: s.current, current: fresh, copying: true}
	return nil
}

func (s *spare) isOvergrown() bool {
	return !s.copying && s.current.size > 2*s.copiedBytes+spareSlack
}

// isComplete is false only while the table is copied for the first time.
func (s *spare) isComplete() bool { return !s.copying || s.previous != nil }

// copyStep copies the next part of the table.
func (s *spare) copyStep(f *file) error {
	records, err := f.readCountersAfter(s.copiedUpTo)
	if err != nil {
		return err
	}
	if len(records) == 0 {
		s.previous.close()
		s.previous, s.copying = nil, false
		return nil
	}
	sizeBefore := s.current.size
	if err := s.current.append(records); err != nil {
		return err
	}
	s.copiedUpTo = records[len(records)-1].ID[:]
	s.copiedBytes += s.current.size - sizeBefore
	return nil
}

// replay passes on all records, each counter's newest last.
func (s *spare) replay(each func([]counter.Record) error) error {
	if s.previous != nil {
		if err := s.previous.replay(each); err != nil {
			return err
		}
	}
	return s.current.replay(each)
}

func (s *spare) close() {
	s.previous.close()
	s.current.close()
}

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
	chunk := appendEntries(make([]byte, chunkHeaderBytes, 64*len(records)+chunkHeaderBytes), records...)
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
