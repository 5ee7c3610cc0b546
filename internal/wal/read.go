package wal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// maxDamages bounds the places behind which a reader looks for more, since each costs a search.
const maxDamages = 64

// Found is what a directory holds.
type Found struct {
	// Entries has all of the log, unless there is Damage. Then it has what follows the last
	// damage, if anything. That is a sound log whose start has been cut off.
	*Entries
	ID ID
	// Torn says that the log ends in writes which a crash has cut short, and which are dropped.
	Torn bool
	// Damage, if not nil, matches [ErrCorrupt], and names the first place and the last.
	// BeforeDamage has the entries up to the first.
	Damage       error
	BeforeDamage *Entries

	voucher voucher
	scans   []*scan // of the segments that Entries is made of, through the first that has no seal
	unused  bool    // the segment after that one has been made ready
	damages int
	first   error // of those
}

// Read reads a log, and changes nothing on disk. An error is the system's, and says nothing of the files.
func Read(dir Dir) (*Found, error) {
	f := &Found{Entries: &Entries{dir: dir}}
	names, err := dir.List()
	if err != nil {
		return nil, err
	}
	var noVoucher error
	if f.voucher, noVoucher = readVoucher(dir, names); noVoucher != nil && !errors.Is(noVoucher, ErrCorrupt) {
		return nil, noVoucher
	}
	numbers := numbersOf(names, segmentName)
	if len(numbers) == 0 {
		f.noteDamage(fmt.Errorf("log directory %q %w (it has no segments)", dir.Path(""), ErrCorrupt))
		return f, nil
	}
	f.ID = f.voucher.log
	if err := cmp.Or(f.readSegments(numbers), noVoucher); errors.Is(err, ErrCorrupt) {
		f.noteDamage(err)
	} else if err != nil {
		return nil, err
	}
	return f, nil
}

// noteDamage forgets all that has been read. Records speak only of earlier ones, so what follows stands by itself.
func (f *Found) noteDamage(err error) {
	if f.first == nil {
		f.first, f.Damage, f.BeforeDamage = err, err, &Entries{dir: f.dir, index: f.index}
	} else {
		f.Damage = fmt.Errorf("%w, and %w", f.first, err)
	}
	f.index, f.scans, f.unused, f.Torn = nil, nil, false, false
	f.damages++
}

func (f *Found) last() *scan {
	if len(f.scans) == 0 {
		return nil
	}
	return f.scans[len(f.scans)-1]
}

// readSegments returns damage only if nothing can be read behind it.
func (f *Found) readSegments(numbers []uint64) error {
	expected := cmp.Or(f.voucher.start.segment, numbers[0])
	missing := func() error { return corrupt(f.dir, segmentName(expected), "it is missing") }
	for _, number := range numbers {
		if number < expected {
			continue // it was about to be given back
		}
		if number > expected {
			f.noteDamage(missing())
		}
		if err := f.readSegment(number); errors.Is(err, ErrCorrupt) {
			f.noteDamage(err)
		} else if err != nil {
			return err
		}
		expected = number + 1
	}
	switch last := f.last(); {
	case last == nil && f.Damage == nil, last != nil && last.sealed:
		return missing()
	case last != nil && last.position().before(f.voucher.synced):
		return damagedAt(f.dir, last.position())
	}
	return nil
}

func (f *Found) readSegment(number uint64) error {
	file, err := f.dir.Open(segmentName(number))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	r := &scanner{dir: f.dir, file: file}
	err = r.readPreface(number)
	if err == nil && f.ID != 0 && r.log != f.ID {
		err = corrupt(f.dir, segmentName(number), "it belongs to another log than the file %q", voucherName)
	}
	before := f.last()
	if before != nil && !before.sealed && !f.unused {
		// A segment is sealed and synced before the next has a record, so any record here vouches for that seal.
		var left remains
		if err == nil {
			left, err = r.findRemains()
		}
		if f.unused = !left.any && (err == nil || errors.Is(err, ErrCorrupt)); f.unused {
			return nil
		}
	}
	if err != nil {
		return err
	}
	if before != nil && !before.sealed {
		f.noteDamage(damagedAt(f.dir, before.position()))
	}
	if r.position().before(f.voucher.start) {
		if f.voucher.start.offset > r.length {
			return corrupt(f.dir, segmentName(number), "it is cut off at %d bytes", r.length)
		}
		r.skipTo(f.voucher.start.offset)
	}
	return f.readRecords(r)
}

// readRecords reads the rest of a segment, and goes on behind any damage.
func (f *Found) readRecords(r *scanner) error {
	for {
		f.scans = append(f.scans, &r.scan)
		if err := r.readRecords(&f.index); err != nil || r.sealed {
			return err
		}
		left, err := r.findRemains()
		vouched := left.vouches || r.position().before(f.voucher.synced)
		if f.Torn = left.any; err != nil || !vouched || left.next == 0 {
			return err
		}
		if f.damages >= maxDamages {
			return damagedAt(f.dir, r.position())
		}
		f.noteDamage(damagedAt(f.dir, r.position()))
		r.skipTo(left.next)
	}
}

// HasEntries reports whether any entry was found, on either side of any damage.
func (f *Found) HasEntries() bool {
	return len(f.index) > 0 || (f.Damage != nil && len(f.BeforeDamage.index) > 0)
}

// LosesOnlyThrough reports whether every entry that the Damage has taken, with all before it, has at most that index.
func (f *Found) LosesOnlyThrough(index uint64) bool {
	// No entry is written until those from its index on have been deleted.
	return slices.ContainsFunc(f.scans, func(s *scan) bool { return s.lowest != 0 && s.lowest-1 <= index })
}
