package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
)

// SnapshotMagic starts a snapshot. The format version follows, then a section
// of items, and then the service's state.
const SnapshotMagic = "\xc1raftonce snapshot\n"

// Item is one piece of the library's state in a snapshot. The first is a *Head.
type Item = variant

// Head is the state that exists only once.
type Head struct {
	Settings   Settings
	Table      uint64        // in a wrapper, the index of our first entry: it names these tables
	Index      uint64        // of the last entry applied
	Now        int64         // the log's time, in Unix nanoseconds
	Clock      time.Duration // the sum of all steps
	LastEpoch  uint64
	Hash       uint64 // of every reply and emission so far
	Commands   uint64 // run
	Duplicates uint64 // copies dropped
	Failures   uint64 // errors that had no caller to go to
}

// SessionItem is a live session. Its stored replies follow it, an item each.
type SessionItem struct {
	Session
	TTL     time.Duration
	Renewed time.Duration
	Floor   uint64
}

// ReplyItem is the next stored reply of the session before it.
type ReplyItem struct {
	Reply []byte
}

// OfferItem is a message that a service has offered.
type OfferItem struct {
	Service int // its position in the group
	Body    []byte
}

// KeyItem is an idempotency key.
type KeyItem struct {
	Name        string
	Fingerprint [16]byte
	Index       uint64
	Expires     time.Duration
	Reply       []byte
}

func (*Head) kind() uint8        { return 1 }
func (*SessionItem) kind() uint8 { return 2 }
func (*ReplyItem) kind() uint8   { return 3 }
func (*OfferItem) kind() uint8   { return 4 }
func (*KeyItem) kind() uint8     { return 5 }

var items = kinds(
	blank[Head], blank[SessionItem], blank[ReplyItem], blank[OfferItem], blank[KeyItem],
)

func (i *Head) code(c *coder) {
	i.Settings.code(c)
	c.uint(&i.Table)
	c.uint(&i.Index)
	c.int(&i.Now)
	c.duration(&i.Clock)
	c.uint(&i.LastEpoch)
	c.uint(&i.Hash)
	c.uint(&i.Commands)
	c.uint(&i.Duplicates)
	c.uint(&i.Failures)
}

func (i *SessionItem) code(c *coder) {
	i.Session.code(c)
	c.duration(&i.TTL)
	c.duration(&i.Renewed)
	c.uint(&i.Floor)
}

func (i *ReplyItem) code(c *coder) { c.bytes(&i.Reply, maxReply) }

func (i *OfferItem) code(c *coder) {
	c.count(&i.Service)
	c.bytes(&i.Body, MaxMessage)
}

func (i *KeyItem) code(c *coder) {
	c.string(&i.Name, MaxLabel)
	c.id(&i.Fingerprint)
	c.uint(&i.Index)
	c.duration(&i.Expires)
	c.bytes(&i.Reply, maxReply)
}

// ItemWriter writes the library's part of a snapshot.
type ItemWriter struct {
	section *SectionWriter
	buf     []byte
}

// NewItemWriter starts a snapshot on w.
func NewItemWriter(w io.Writer) *ItemWriter {
	section := NewSectionWriter(w)
	_, section.err = w.Write(append([]byte(SnapshotMagic), Format))
	return &ItemWriter{section: section}
}

// Put writes an item, behind its 4-byte length. Close reports any error.
func (w *ItemWriter) Put(item Item) {
	w.buf = items.append(append(w.buf[:0], 0, 0, 0, 0), item)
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
	if err := checkFormat(start[len(SnapshotMagic)]); err != nil {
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
