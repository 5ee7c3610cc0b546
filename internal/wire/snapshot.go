package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// SnapshotMagic starts a snapshot. The Layout follows, then a section
// of items, and then the service's state.
const SnapshotMagic = "\xc1raftonce snapshot\n"

// ItemWriter writes the library's part of a snapshot.
type ItemWriter struct {
	section *SectionWriter
	buf     []byte
}

// NewItemWriter starts a snapshot on w.
func NewItemWriter(w io.Writer) *ItemWriter {
	section := NewSectionWriter(w)
	_, section.err = w.Write(append([]byte(SnapshotMagic), Layout))
	return &ItemWriter{section: section}
}

// Put writes an item, behind its 4-byte length. Close reports any error.
func (w *ItemWriter) Put(item Item) {
	var err error
	if w.buf, err = items.append(append(w.buf[:0], 0, 0, 0, 0), item); err != nil && w.section.err == nil {
		w.section.err = fmt.Errorf("a %T: %w", item, err)
	}
	binary.BigEndian.PutUint32(w.buf, uint32(len(w.buf)-4))
	_, _ = w.section.Write(w.buf)
}

// Close ends the library's part.
func (w *ItemWriter) Close() error { return w.section.Close() }

// ReadItems reads the library's part of a snapshot, and leaves r at the
// service's. Each item has memory of its own.
func ReadItems(r io.Reader, each func(Item) error) error {
	start := make([]byte, len(SnapshotMagic)+1)
	if err := readFull(r, start); err != nil {
		return err
	}
	if string(start[:len(SnapshotMagic)]) != SnapshotMagic {
		return fmt.Errorf("%w: not a raftonce snapshot", ErrMalformed)
	}
	if err := CheckFormat(uint64(start[len(SnapshotMagic)]), Layout); err != nil {
		return err
	}
	section := bufio.NewReader(NewSectionReader(r))
	for first := true; ; first = false {
		if _, err := section.Peek(1); errors.Is(err, io.EOF) && !first {
			return nil
		}
		item, err := readItem(section)
		if err != nil {
			return err
		}
		if _, head := item.(*Head); head != first {
			return fmt.Errorf("%w: a snapshot has one head, at its start", ErrMalformed)
		}
		if err := each(item); err != nil {
			return err
		}
	}
}

func readItem(r io.Reader) (Item, error) {
	var length [4]byte
	if err := readFull(r, length[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > MaxFrame {
		return nil, fmt.Errorf("%w: an item claims %d bytes", ErrMalformed, size)
	}
	buf := make([]byte, size)
	if err := readFull(r, buf); err != nil {
		return nil, err
	}
	return items.decode(buf)
}

// IsStub reports whether a snapshot is one that leaves the state to its service's database.
func IsStub(snapshot []byte) (stub bool) {
	err := ReadItems(bytes.NewReader(snapshot), func(item Item) error {
		if counts, ok := item.(*CountsItem); ok {
			stub = counts.Stub
		}
		return nil
	})
	return stub && err == nil
}
