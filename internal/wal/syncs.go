package wal

import (
	"cmp"
	"context"
	"sync"
)

// A Mark stands for the writes that had been made at some moment.
type Mark uint64

// syncs knows what has been written, and how much of it is on disk. It is safe for concurrent use.
type syncs struct {
	syncing chan struct{} // holds a token during a sync

	mu      sync.Mutex
	file    File
	written Mark
	end     int64 // of the last write, in file
	before  Mark  // the writes to earlier files
	synced  Mark
	through position      // how far file is synced
	err     error         // the first failure, which is final
	changed chan struct{} // closed when synced or err changes; nil while nobody waits
}

// moveTo must follow a sync of all that has been written.
func (s *syncs) moveTo(file File, end position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.file, s.before, s.end, s.through = file, s.written, end.offset, end
}

// onDisk says how far the log is synced. That is always in the tail.
func (s *syncs) onDisk() position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.through
}

// meanWrite must follow a write to the file.
func (s *syncs) meanWrite() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end / int64(s.written-s.before)
}

// position says where the next record goes, and what it may vouch for.
func (s *syncs) position() (end, through int64, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end, s.through.offset, s.err
}

func (s *syncs) wrote(bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written++
	s.end += int64(bytes)
}

func (s *syncs) mark() Mark {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.written
}

// fail makes err final, if it is the first. After a failed sync, the system may report
// success for pages that it has dropped.
func (s *syncs) fail(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = cmp.Or(s.err, err)
	s.announce()
	return s.err
}

// close returns when no sync is under way, and none will begin.
func (s *syncs) close() {
	s.syncing <- struct{}{}
	defer func() { <-s.syncing }()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = ErrClosed
	s.announce()
}

// announce needs s.mu.
func (s *syncs) announce() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// pending returns nil if there is no more to wait for, with the error if m will never be on disk.
func (s *syncs) pending(m Mark) (changed <-chan struct{}, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || s.synced >= m {
		return nil, s.err
	}
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed, nil
}

// await waits for someone else's sync.
func (s *syncs) await(ctx context.Context, m Mark) error {
	for {
		changed, err := s.pending(m)
		if changed == nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// sync returns when all that has been written is on disk. It shares a sync that is under way, if that is enough.
func (s *syncs) sync() error {
	for m := s.mark(); ; {
		select {
		case s.syncing <- struct{}{}:
			return s.syncAndRelease(m)
		default:
		}
		changed, err := s.pending(m)
		if changed == nil {
			return err
		}
		select {
		case s.syncing <- struct{}{}:
			return s.syncAndRelease(m)
		case <-changed:
		}
	}
}

func (s *syncs) syncAndRelease(m Mark) error {
	defer func() { <-s.syncing }()
	s.mu.Lock()
	file, written, end, synced, err := s.file, s.written, s.end, s.synced, s.err
	s.mu.Unlock()
	if err != nil || synced >= m {
		return err
	}
	if err := file.Sync(); err != nil {
		return s.fail(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.synced, s.through.offset = written, end
	s.announce()
	return nil
}
