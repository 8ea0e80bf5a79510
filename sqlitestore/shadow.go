package sqlitestore

import "github.com/noren/noren/internal/counter"

// shadowSlack is how much a shadow copy may exceed twice the table before it is renewed.
const shadowSlack = 16 << 20

// A shadowCopy is a second copy of the counters table, in a file that has no name and
// so cannot be deleted or overwritten. Without it, copying something over the
// state file would destroy every quota that is not in memory.
//
// Each write to the table is appended to it. To shed old states it starts a new
// file now and then, and copies the table there step by step.
type shadowCopy struct {
	previous *recordFile // needed until the table has been copied to current
	current  *recordFile

	copying     bool
	copiedUpTo  []byte // an ID
	copiedBytes int64
}

// renew starts a new file beside the state file.
func (s *shadowCopy) renew(statePath string) error {
	fresh, err := createRecordFile(statePath)
	if err != nil {
		return err
	}
	*s = shadowCopy{previous: s.current, current: fresh, copying: true}
	return nil
}

func (s *shadowCopy) isTooLarge() bool {
	return !s.copying && s.current.size > 2*s.copiedBytes+shadowSlack
}

// isComplete is false only while the table is copied for the first time.
func (s *shadowCopy) isComplete() bool { return !s.copying || s.previous != nil }

// copyStep copies the next rows of the table.
func (s *shadowCopy) copyStep(f *file) error {
	records, err := f.readCountersAfter(s.copiedUpTo)
	if err != nil {
		return err
	}
	if len(records) == 0 {
		s.previous.close()
		s.previous = nil
		s.copying = false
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

// replay passes all records to each. A counter's newest record comes last.
func (s *shadowCopy) replay(each func([]counter.Record) error) error {
	if s.previous != nil {
		if err := s.previous.replay(each); err != nil {
			return err
		}
	}
	return s.current.replay(each)
}

func (s *shadowCopy) close() {
	s.previous.close()
	s.current.close()
}
