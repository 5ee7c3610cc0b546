package wal

import (
	"errors"
	"fmt"
	"io"
	"strings"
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
	for _, name := range names {
		if name == voucherName || strings.HasSuffix(name, segmentSuffix) {
			if err := dir.Remove(name); err != nil {
				return nil, err
			}
		}
	}
	s := supply{dir: dir, log: ID(random() | 1)}
	first, err := s.prepare(1, minSegment, 0)
	if err != nil {
		return nil, err
	}
	start := position{first.number, prefaceBytes}
	return newLog(&Entries{dir: dir}, voucher{log: s.log, serial: 1, start: start, synced: start}, first, start, start)
}

// CheckUnused returns an error if dir has a log with entries. A Create that was cut short leaves anything but those.
func CheckUnused(dir Dir) error {
	found, err := Read(dir)
	if err == nil && found.HasEntries() {
		err = fmt.Errorf("log directory %q %w (it has entries, and nothing says that they are this node's)", dir.Path(""), ErrCorrupt)
	}
	return err
}

// Resume makes sure that what was found is on disk, and returns the log that goes on from there. All
// that comes before any Damage is given up for good. Call it once.
func (f *Found) Resume() (*Log, error) {
	last := f.last()
	if last == nil {
		return nil, f.Damage
	}
	// What has been read may come from the system's cache alone, names included.
	if err := f.dir.Sync(); err != nil {
		return nil, err
	}
	// Until the last segment has a record, nothing vouches for the seal before it.
	for _, s := range f.scans[max(len(f.scans)-2, 0):] {
		if err := settle(f.dir, s); err != nil {
			return nil, err
		}
	}
	file, err := f.dir.Create(segmentName(last.number))
	if err != nil {
		return nil, err
	}
	return newLog(f.Entries, f.voucher, writable{last.segment, file}, position{f.scans[0].number, f.scans[0].from}, last.position())
}

// settle makes sure that a segment is on disk as it was read, with nothing behind its end.
func settle(dir Dir, s *scan) (err error) {
	file, err := dir.Create(segmentName(s.number))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	// After a failed sync the system may hold these bytes in its cache, and think them clean. And raft
	// acks entries that it has without storing them again.
	if _, err := io.Copy(io.NewOffsetWriter(file, s.vouched), io.NewSectionReader(file, s.vouched, s.end-s.vouched)); err != nil {
		return err
	}
	// Records that never counted may lie here, and new ones could come to end just before them.
	for at := s.end; at < s.length && !s.sealed; at += fillBytes {
		if _, err := file.WriteAt(zeros[:min(fillBytes, s.length-at)], at); err != nil {
			return err
		}
	}
	if err := file.Sync(); err != nil {
		return err
	}
	// The system may have dropped such bytes since they were read.
	again := &scanner{scan: scan{segment: s.segment, length: s.length, end: s.from}, dir: dir, file: file}
	if err := again.readRecords(new(index)); err != nil || again.end == s.end {
		return err
	}
	return fmt.Errorf("log file %q has changed while it was being opened", dir.Path(segmentName(s.number)))
}
