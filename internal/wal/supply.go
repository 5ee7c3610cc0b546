package wal

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/raftonce/raftonce/internal/queue"
)

const (
	// maxSpares bounds the old segments that are kept to be used again. That is enough for what
	// one compaction frees, with the default settings.
	maxSpares = 20
	// fillBytes is how many zeros are written for each sync, so that none takes long.
	fillBytes = 256 << 10
	// largeWrite is about where zeros stop paying: to write each byte twice costs more than
	// a sync that has new blocks to record.
	largeWrite = 32 << 10
)

var zeros [fillBytes]byte

// writable is a segment that is open for writing.
type writable struct {
	*segment
	file File
}

// supply makes segments ready, and takes old ones back. One goroutine uses it at a time.
type supply struct {
	dir    Dir
	oldest uint64 // the number of the first segment that is on disk
	spares []uint64
}

// prepare returns an empty segment of at least that size, whose name and preface are on disk.
// usualWrite is the size that writes have had of late, or 0.
func (s *supply) prepare(number uint64, size, usualWrite int64) (_ writable, err error) {
	spare := spareName(number)
	if len(s.spares) > 0 {
		spare = spareName(queue.Pop(&s.spares))
	}
	// An old segment must have lost its name for good before it is written over.
	if err := s.dir.Sync(); err != nil {
		return writable{}, err
	}
	made, err := s.fill(spare, number, size, usualWrite)
	if err == nil {
		err = s.dir.Rename(spare, segmentName(number))
	}
	if err == nil {
		err = s.dir.Sync()
	}
	if err != nil {
		return writable{}, err
	}
	file, err := s.dir.Create(segmentName(number))
	return writable{made, file}, err
}

func (s *supply) fill(name string, number uint64, size, usualWrite int64) (_ *segment, err error) {
	file, err := s.dir.Create(name)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	length, err := file.Size()
	if usualWrite >= largeWrite {
		length = max(length, size-1) // which leaves a hole
	}
	for ; err == nil && length < size; length = min(length+fillBytes, size) {
		if _, err = file.WriteAt(zeros[:min(fillBytes, size-length)], length); err == nil && length+fillBytes < size {
			err = file.Sync()
		}
	}
	if err != nil {
		return nil, err
	}
	var salt [8]byte
	_, _ = rand.Read(salt[:]) // it never fails
	made := &segment{stamp{number, binary.BigEndian.Uint64(salt[:])}, min(length, maxSegment)}
	if _, err := file.WriteAt(made.preface(), 0); err != nil {
		return nil, err
	}
	return made, file.Sync()
}

// release takes the segments before a number out of the log. It syncs the directory between
// them, since a power cut must leave no gap in the numbers.
func (s *supply) release(before uint64) error {
	for ; s.oldest < before; s.oldest++ {
		if err := s.dir.Sync(); err != nil {
			return err
		}
		if err := s.retire(s.oldest); err != nil {
			return err
		}
	}
	return nil
}

func (s *supply) retire(number uint64) error {
	file, err := s.dir.Open(segmentName(number))
	if err != nil {
		return err
	}
	size, err := file.Size()
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	if len(s.spares) >= maxSpares || size < maxSegment || size >= 2*maxSegment || slices.Contains(s.spares, number) {
		return s.dir.Remove(segmentName(number))
	}
	if err = s.dir.Rename(segmentName(number), spareName(number)); err == nil {
		s.spares = append(s.spares, number)
	}
	return err
}
