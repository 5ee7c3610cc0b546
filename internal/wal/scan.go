package wal

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"slices"
)

// scanBytes is how much of a file is read at once.
const scanBytes = 64 << 10

// scan is how far the reading of one segment has come.
type scan struct {
	*segment
	length  int64 // of the file
	from    int64 // where the first record lies that counts
	end     int64 // of the last sound record
	vouched int64 // the furthest that any record up to there vouches for
	sealed  bool
	lowest  uint64 // of the entries that were read, deleted since or not; or 0
}

func (s *scan) position() position { return position{s.number, s.end} }

// scanner reads one segment.
type scanner struct {
	scan
	dir  Dir
	file File
}

func (r *scanner) readPreface(number uint64) (err error) {
	name := segmentName(number)
	if r.length, err = r.file.Size(); err != nil {
		return err
	}
	if r.length < prefaceBytes {
		return corrupt(r.dir, name, "it is cut off at %d bytes", r.length)
	}
	b := make([]byte, prefaceBytes)
	if _, err := r.file.ReadAt(b, 0); err != nil {
		return err
	}
	switch s, ok := decodePreface(b); {
	case !ok:
		return corrupt(r.dir, name, "its start is damaged")
	case s.number != number:
		return corrupt(r.dir, name, "it is a copy of %s", segmentName(s.number))
	case r.length < s.size:
		return corrupt(r.dir, name, "it is cut off at %d of %d bytes", r.length, s.size)
	default:
		r.segment = &s
		r.skipTo(prefaceBytes)
		return nil
	}
}

func (r *scanner) skipTo(offset int64) {
	r.from, r.end, r.vouched, r.lowest = offset, offset, offset, 0
}

// readRecords reads through the seal, or else up to the first record that is not sound.
func (r *scanner) readRecords(into *index) error {
	source := bufio.NewReaderSize(io.NewSectionReader(r.file, r.end, r.length-r.end), scanBytes)
	var buf []byte
	for !r.sealed && r.end <= r.length-headerBytes {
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
			return corrupt(r.dir, segmentName(r.number), "the record at byte %d makes no sense", r.end)
		}
		r.end, r.vouched = r.end+headerBytes+h.length, max(r.vouched, h.synced)
	}
	return nil
}

// obey does what a sound record says, and returns false if no log would have written it.
func (r *scanner) obey(h header, payload []byte, x *index) bool {
	if h.synced > r.end {
		return false
	}
	switch h.kind {
	case entryRecord:
		entry, ok := decodeEntry(payload)
		if !ok || entry.Index <= x.last() {
			return false
		}
		r.lowest = min(cmp.Or(r.lowest, entry.Index), entry.Index)
		*x = append(*x, place{entry.Index, r.segment, r.end, int32(headerBytes + h.length)})
	case deleteRecord:
		if len(payload) != 16 {
			return false
		}
		x.delete(binary.BigEndian.Uint64(payload), binary.BigEndian.Uint64(payload[8:]))
	case sealRecord:
		r.sealed = true
	default:
		return false
	}
	return true
}

// remains describes the sound headers that lie at a scan's end, or beyond.
type remains struct {
	any     bool
	next    int64 // the offset of the first one beyond the end, or 0
	vouches bool  // one of them says that the record at the end had been synced
}

func (r *scanner) findRemains() (found remains, _ error) {
	tag := binary.BigEndian.AppendUint32(nil, r.tag())
	buf := make([]byte, scanBytes+headerBytes) // so that a header can straddle two parts
	for from := r.end; from < r.length && !found.vouches; from += scanBytes {
		part := buf[:min(int64(len(buf)), r.length-from)]
		if _, err := r.file.ReadAt(part, from); err != nil {
			return found, err
		}
		for at := 0; ; at++ {
			skipped := bytes.Index(part[at:], tag)
			if skipped < 0 {
				break
			}
			at += skipped
			offset := from + int64(at)
			h, ok := r.decodeHeader(part[at:], offset)
			if found.any = found.any || ok; ok && offset > r.end {
				found.next, found.vouches = cmp.Or(found.next, offset), found.vouches || h.synced > r.end
			}
		}
	}
	return found, nil
}
