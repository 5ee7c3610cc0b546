package wal

import (
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// maxShortage bounds a read's wait for a file descriptor.
const maxShortage = 10 * time.Second

// Entries is the part of a log that reads. It is safe for concurrent use.
type Entries struct {
	dir Dir

	mu    sync.Mutex
	index index

	// One file is kept open for reading, since entries are mostly read in order.
	reading sync.Mutex
	number  uint64
	file    File // or nil
}

// Bounds returns the indexes of the first entry and the last, or zeros if there is none.
func (e *Entries) Bounds() (first, last uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.index.first(), e.index.last()
}

func (e *Entries) find(entry uint64) (_ place, ok bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if i, found := e.index.search(entry); found {
		return e.index[i], true
	}
	return place{}, false
}

// Get reads an entry, into memory of its own. If there is none, the error is raft.ErrLogNotFound.
func (e *Entries) Get(entry uint64) (raft.Log, error) {
	for deadline := time.Now().Add(maxShortage); ; time.Sleep(10 * time.Millisecond) {
		if l, err := e.get(entry); !IsShortage(err) || time.Now().After(deadline) {
			return l, err
		}
	}
}

func (e *Entries) get(entry uint64) (raft.Log, error) {
	// A segment's entries leave the index before it is closed for removal, and that waits for this lock.
	e.reading.Lock()
	defer e.reading.Unlock()
	p, ok := e.find(entry)
	if !ok {
		return raft.Log{}, raft.ErrLogNotFound
	}
	if e.file == nil || e.number != p.segment.number {
		e.closeFile()
		file, err := e.dir.Open(segmentName(p.segment.number))
		if err != nil {
			return raft.Log{}, err
		}
		e.number, e.file = p.segment.number, file
	}
	record := make([]byte, p.length)
	if _, err := e.file.ReadAt(record, p.offset); err != nil && !errors.Is(err, io.EOF) {
		return raft.Log{}, err
	}
	h, sound := p.segment.decodeHeader(record, p.offset)
	l, ok := decodeEntry(record[headerBytes:])
	if !sound || !h.fits(record[headerBytes:]) || !ok {
		return raft.Log{}, damagedAt(e.dir, position{p.segment.number, p.offset})
	}
	return l, nil
}

// closeFile needs e.reading.
func (e *Entries) closeFile() {
	if e.file != nil {
		_ = e.file.Close() // it was only read
		e.file = nil
	}
}

// Close releases the file that is open for reading. A later Get opens one again.
func (e *Entries) Close() {
	e.reading.Lock()
	defer e.reading.Unlock()
	e.closeFile()
}

func (e *Entries) change(f func(*index)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f(&e.index)
}
