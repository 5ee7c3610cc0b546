package wal

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/queue"
)

// keptBuffer is the largest buffer that is kept for the next write.
const keptBuffer = 4 << 20

// ErrClosed is the error of every write after Close.
var ErrClosed = errors.New("the log is closed")

// Log is safe for concurrent use. After one change of its files has failed, all do.
//
// Call [Log.Append], and then either [Log.Sync], or else [Log.SyncSoon] and later [Log.Await].
type Log struct {
	*Entries
	ID       ID
	syncs    syncs
	vouchers *vouchers

	writing chan struct{} // holds a token during a write, and guards the next two
	tail    writable
	buf     []byte

	usualWrite atomic.Int64  // the mean size of those in the segment before the tail
	next       chan writable // the segment after the tail, once it is ready

	failed atomic.Pointer[func(error)] // see OnFailure

	wakeSyncer, wakeVoucher, wakeSupply queue.Bell
	stop                                context.CancelFunc // ends the background work
	running                             sync.WaitGroup
}

// newLog takes over a log that is on disk from start to end, which is in the tail.
func newLog(entries *Entries, latest voucher, tail writable, start, end position) (*Log, error) {
	vouchers, err := openVouchers(entries.dir, latest)
	if err != nil {
		return nil, errors.Join(err, tail.file.Close())
	}
	if err := cmp.Or(vouchers.raise(start, end), entries.dir.Sync()); err != nil {
		return nil, errors.Join(err, tail.file.Close(), vouchers.file.Close())
	}
	l := &Log{
		Entries: entries, ID: latest.log, vouchers: vouchers, tail: tail,
		syncs:   syncs{syncing: make(chan struct{}, 1)},
		writing: make(chan struct{}, 1), next: make(chan writable, 1),
		wakeSyncer: queue.NewBell(), wakeVoucher: queue.NewBell(), wakeSupply: queue.NewBell(),
	}
	l.syncs.moveTo(tail.file, end)
	l.start()
	return l, nil
}

// Append writes entries, each with a higher index than any in the log. They can be read at
// once, and are not on disk yet.
func (l *Log) Append(entries []*raft.Log) error {
	l.writing <- struct{}{}
	defer func() { <-l.writing }()
	_, last := l.Bounds()
	size := 0
	for _, entry := range entries {
		if entry.Index <= last {
			return fmt.Errorf("entry %d cannot follow entry %d in the log", entry.Index, last)
		}
		if entryBytes(entry) > maxPayload {
			return fmt.Errorf("entry %d has %d bytes, and the log takes %d", entry.Index, entryBytes(entry), maxPayload)
		}
		last, size = entry.Index, size+headerBytes+entryBytes(entry)
	}
	offset, synced, err := l.makeRoom(size)
	if err != nil {
		return err
	}
	buf := slices.Grow(l.buf[:0], size)
	for _, entry := range entries {
		start := len(buf)
		buf = appendEntry(beginRecord(buf), entry)
		l.tail.endRecord(buf[start:], entryRecord, offset+int64(start), synced)
	}
	if cap(buf) <= keptBuffer {
		l.buf = buf
	}
	if err := l.write(buf, offset); err != nil {
		return err
	}
	l.change(func(x *index) {
		for _, entry := range entries {
			length := int32(headerBytes + entryBytes(entry))
			*x = append(*x, place{entry.Index, l.tail.segment, offset, length})
			offset += int64(length)
		}
	})
	return nil
}

// Delete removes the entries from first through last. When it returns, that and all
// earlier writes are on disk.
func (l *Log) Delete(first, last uint64) error {
	l.writing <- struct{}{}
	defer func() { <-l.writing }()
	_, _, err := l.makeRoom(headerBytes + 16)
	if err == nil {
		err = l.writeRecord(deleteRecord, binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, first), last))
	}
	if err == nil {
		err = l.Sync()
	}
	if err != nil {
		return err
	}
	// Only now may their segments go.
	l.change(func(x *index) { x.delete(first, last) })
	l.wakeSupply.Ring()
	return nil
}

// Sync returns when all that has been written is on disk.
func (l *Log) Sync() error { return l.syncs.sync() }

// SyncSoon has all that has been written synced in the background.
func (l *Log) SyncSoon() { l.wakeSyncer.Ring() }

// Written returns the mark for all that has been written.
func (l *Log) Written() Mark { return l.syncs.mark() }

// Await returns when the writes through m are on disk. It starts no sync itself.
func (l *Log) Await(ctx context.Context, m Mark) error { return l.syncs.await(ctx, m) }

// makeRoom moves on to the next segment if the tail has no room for so many bytes. If that is not
// ready yet the tail grows, which is slower, but better than to wait. It needs l.writing.
func (l *Log) makeRoom(bytes int) (offset, synced int64, _ error) {
	end, _, err := l.syncs.position()
	if err == nil && end+int64(bytes)+headerBytes > l.tail.size && len(l.next) > 0 {
		if err := l.moveOn(); err != nil {
			return 0, 0, err
		}
	}
	return l.syncs.position()
}

func (l *Log) moveOn() error {
	if err := l.writeRecord(sealRecord, nil); err != nil {
		return err
	}
	if err := l.Sync(); err != nil {
		return err
	}
	sealed := l.tail
	l.usualWrite.Store(l.syncs.meanWrite())
	l.tail = <-l.next
	l.syncs.moveTo(l.tail.file, position{l.tail.number, prefaceBytes})
	l.wakeSupply.Ring()
	return sealed.file.Close()
}

// writeRecord needs l.writing.
func (l *Log) writeRecord(k kind, payload []byte) error {
	offset, synced, err := l.syncs.position()
	if err != nil {
		return err
	}
	record := append(beginRecord(nil), payload...)
	l.tail.endRecord(record, k, offset, synced)
	return l.write(record, offset)
}

func (l *Log) write(records []byte, offset int64) error {
	if _, err := l.tail.file.WriteAt(records, offset); err != nil {
		return l.syncs.fail(err)
	}
	l.syncs.wrote(len(records))
	l.wakeVoucher.Ring()
	return nil
}

// Close vouches for all that has been written, so that any later damage to it is noticed.
func (l *Log) Close() error {
	l.stop()
	l.running.Wait()
	l.writing <- struct{}{}
	defer func() { <-l.writing }()
	err := l.vouch()
	if errors.Is(err, ErrClosed) {
		return nil
	}
	l.syncs.close()
	l.Entries.Close()
	if len(l.next) > 0 {
		err = errors.Join(err, (<-l.next).file.Close())
	}
	return errors.Join(err, l.tail.file.Close(), l.vouchers.file.Close())
}
