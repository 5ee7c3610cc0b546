package wal

import (
	"errors"
	"fmt"
	"io"

	"github.com/raftonce/raftonce/internal/queue"
)

// Create makes an empty log, in place of whatever an earlier call has left. It refuses if that has entries.
func Create(dir Dir) (*Log, error) {
	if err := CheckUnused(dir); err != nil {
		return nil, err
	}
	names, err := dir.List()
	if err != nil {
		return nil, err
	}
	for _, number := range numbersOf(names, segmentName) {
		if err := dir.Remove(segmentName(number)); err != nil {
			return nil, err
		}
	}
	s := &supply{dir: dir, oldest: 1, spares: numbersOf(names, spareName)}
	tail, err := s.prepare(1, minSegment, 0)
	if err != nil {
		return nil, err
	}
	return newLog(dir, nil, tail, s)
}

// CheckUnused returns an error if dir has a log with entries.
func CheckUnused(dir Dir) error {
	c, err := read(dir)
	if len(c.index) > 0 {
		return fmt.Errorf("log directory %q %w (it has entries, and nothing says that they are this node's)", dir.Path(""), ErrCorrupt)
	}
	if errors.Is(err, ErrCorrupt) {
		return nil // an interrupted Create leaves anything but entries
	}
	return err
}

// Open opens a log that exists. torn reports whether it ended in writes that a crash had
// cut short, and which are dropped. Any other damage is an error that matches [ErrCorrupt].
func Open(dir Dir) (_ *Log, torn bool, _ error) {
	c, err := read(dir)
	if err != nil {
		return nil, false, err
	}
	// What has been read may come from the system's cache alone, names included.
	if err := dir.Sync(); err != nil {
		return nil, false, err
	}
	last := c.scans[len(c.scans)-1]
	if n := len(c.scans); n > 1 && !last.hasRecords() {
		if err := settle(dir, c.scans[n-2]); err != nil {
			return nil, false, err
		}
	}

	// The log goes on in a new segment. Past the end of this one there may be
	// records that never counted, and new ones could come to lie just before them.
	s := &supply{dir: dir, oldest: c.scans[0].number, spares: c.spares}
	if c.unused != 0 {
		if err := s.retire(c.unused); err != nil {
			return nil, false, err
		}
	}
	tail, err := s.prepare(last.number+1, min(max(last.end, minSegment), maxSegment), 0)
	if err != nil {
		return nil, false, err
	}
	if err := settle(dir, last); err != nil {
		return nil, false, errors.Join(err, tail.file.Close())
	}
	l, err := newLog(dir, c.index, tail, s)
	return l, c.torn, err
}

// settle makes sure that a segment is on disk as it was read, with a seal at its end.
//
// It writes again all that nothing vouches for. After a failed sync the system may hold those
// bytes in its cache and think them clean; and raft acks entries that it has without storing them again.
func settle(dir Dir, s *scan) (err error) {
	file, err := dir.Create(segmentName(s.number))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if _, err := io.Copy(io.NewOffsetWriter(file, s.vouched), io.NewSectionReader(file, s.vouched, s.end-s.vouched)); err != nil {
		return err
	}
	if !s.sealed {
		seal := beginRecord(nil)
		s.endRecord(seal, sealRecord, s.end, s.vouched)
		if _, err := file.WriteAt(seal, s.end); err != nil {
			return err
		}
	}
	return file.Sync()
}

func newLog(dir Dir, entries index, tail writable, s *supply) (*Log, error) {
	l := &Log{
		Entries: Entries{dir: dir, index: entries},
		syncs:   syncs{syncing: make(chan struct{}, 1)},
		writing: make(chan struct{}, 1), next: make(chan writable, 1), closing: make(chan struct{}),
		wakeSyncer: queue.NewBell(), wakeVoucher: queue.NewBell(), wakeSupply: queue.NewBell(),
	}
	l.useTail(tail)
	// A first record here vouches for all earlier segments.
	l.unvouched.Store(true)
	if err := l.vouch(); err != nil {
		return nil, errors.Join(err, tail.file.Close())
	}
	l.start(s)
	return l, nil
}
