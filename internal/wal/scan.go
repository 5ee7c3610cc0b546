package wal

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

// scanBytes is how much of a file is read at once.
const scanBytes = 64 << 10

// scan is what the reading of one segment has found.
type scan struct {
	*segment
	end     int64 // of its last sound record
	vouched int64 // the furthest that any of those vouches for
	sealed  bool
}

func (s *scan) hasRecords() bool { return s.end > prefaceBytes }

// contents is what a directory holds.
type contents struct {
	index index
	// scans has the segments through the first that has no seal, in which the log ends.
	scans []*scan
	// unused is the number of the one after that, if it has been made ready, and otherwise 0.
	unused uint64
	spares []uint64
	torn   bool // the log ends at a record that was cut short
}

// read reads every segment. With an error, it returns what came before the damage.
func read(dir Dir) (*contents, error) {
	c := new(contents)
	names, err := dir.List()
	if err != nil {
		return c, err
	}
	c.spares = numbersOf(names, spareName)
	numbers := numbersOf(names, segmentName)
	if len(numbers) == 0 {
		return c, fmt.Errorf("log directory %q %w (it has no files)", dir.Path(""), ErrCorrupt)
	}
	for i, number := range numbers {
		if number != numbers[0]+uint64(i) {
			return c, corrupt(dir, numbers[0]+uint64(i), "it is missing")
		}
		if err := c.readSegment(dir, number); err != nil {
			return c, err
		}
	}
	if last := c.scans[len(c.scans)-1]; last.sealed {
		return c, corrupt(dir, last.number+1, "it is missing")
	}
	return c, nil
}

func (c *contents) readSegment(dir Dir, number uint64) error {
	file, err := dir.Open(segmentName(number))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	r := &segmentReader{dir: dir, file: file}
	if err := r.readPreface(number); err != nil {
		return err
	}

	if n := len(c.scans); n > 0 && !c.scans[n-1].sealed {
		// A segment is sealed and synced before the next has a record, so any record there vouches for that seal.
		used, err := r.findsVoucher(prefaceBytes, 0)
		if err == nil && (used || c.unused != 0) {
			err = corrupt(dir, c.scans[n-1].number, "the record at byte %d is damaged", c.scans[n-1].end)
		}
		c.unused = number
		return err
	}
	c.scans = append(c.scans, &r.scan)
	if err := r.readRecords(&c.index); err != nil || r.sealed {
		return err
	}
	damaged, err := r.findsVoucher(r.end, r.end+1)
	if damaged {
		return corrupt(dir, number, "the record at byte %d is damaged", r.end)
	}
	c.torn = r.sawRemains
	return err
}

// segmentReader reads one file.
type segmentReader struct {
	scan
	dir        Dir
	file       File
	length     int64
	sawRemains bool // there are sound headers past the end
}

func (r *segmentReader) readPreface(number uint64) (err error) {
	if r.length, err = r.file.Size(); err != nil {
		return err
	}
	if r.length < prefaceBytes {
		return corrupt(r.dir, number, "it is cut off at %d bytes", r.length)
	}
	b := make([]byte, prefaceBytes)
	if _, err := r.file.ReadAt(b, 0); err != nil {
		return err
	}
	switch s, ok := decodePreface(b); {
	case !ok:
		return corrupt(r.dir, number, "its start is damaged")
	case s.number != number:
		return corrupt(r.dir, number, "it is a copy of %s", segmentName(s.number))
	case r.length < s.size:
		return corrupt(r.dir, number, "it is cut off at %d of %d bytes", r.length, s.size)
	default:
		r.scan = scan{segment: &s, end: prefaceBytes, vouched: prefaceBytes}
		return nil
	}
}

// readRecords reads through the seal, or else up to the first record that is not sound.
func (r *segmentReader) readRecords(into *index) error {
	source := bufio.NewReaderSize(io.NewSectionReader(r.file, r.end, r.length-r.end), scanBytes)
	var buf []byte
	for !r.sealed && r.end+headerBytes <= r.length {
		buf = slices.Grow(buf[:0], headerBytes)[:headerBytes]
		if _, err := io.ReadFull(source, buf); err != nil {
			return err
		}
		h, ok := r.decodeHeader(buf, r.end)
		if !ok || h.length > min(maxPayload, r.length-r.end-headerBytes) {
			return nil
		}
		buf = slices.Grow(buf[:0], int(h.length))[:h.length]
		if _, err := io.ReadFull(source, buf); err != nil || !h.fits(buf) {
			return err
		}
		if !r.obey(h, buf, into) {
			return corrupt(r.dir, r.number, "the record at byte %d makes no sense", r.end)
		}
		r.end, r.vouched = r.end+headerBytes+h.length, max(r.vouched, h.synced)
	}
	return nil
}

// obey does what a sound record says, and returns false if no log would have written it.
func (r *segmentReader) obey(h header, payload []byte, x *index) bool {
	if h.synced > r.end {
		return false
	}
	switch h.kind {
	case entryRecord:
		entry, ok := decodeEntry(payload)
		if !ok || entry.Index <= x.last() {
			return false
		}
		*x = append(*x, place{entry.Index, r.segment, r.end, int32(headerBytes + h.length)})
	case deleteRecord:
		if len(payload) != 16 {
			return false
		}
		x.delete(binary.BigEndian.Uint64(payload), binary.BigEndian.Uint64(payload[8:]))
	case voucherRecord:
	case sealRecord:
		r.sealed = true
	default:
		return false
	}
	return true
}

// findsVoucher reports whether any header from an offset on says that the segment was
// synced at least so far.
func (r *segmentReader) findsVoucher(from, synced int64) (bool, error) {
	tag := binary.BigEndian.AppendUint32(nil, r.tag())
	buf := make([]byte, scanBytes+headerBytes) // so that a header can straddle two parts
	for ; from < r.length; from += scanBytes {
		part := buf[:min(int64(len(buf)), r.length-from)]
		if _, err := r.file.ReadAt(part, from); err != nil {
			return false, err
		}
		for at := 0; ; at++ {
			next := bytes.Index(part[at:], tag)
			if next < 0 {
				break
			}
			at += next
			if h, ok := r.decodeHeader(part[at:], from+int64(at)); ok && h.synced >= synced {
				return true, nil
			} else if ok {
				r.sawRemains = true
			}
		}
	}
	return false, nil
}
