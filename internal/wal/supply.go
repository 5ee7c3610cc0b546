package wal

import "errors"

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
	dir Dir
	log ID
}

// prepare returns an empty segment of at least that size, whose name and preface are on disk. It replaces
// any that was made ready before. usualWrite is the size that writes have had of late, or 0.
func (s supply) prepare(number uint64, size, usualWrite int64) (writable, error) {
	names, err := s.dir.List()
	if err != nil {
		return writable{}, err
	}
	spare := spareName(append(numbersOf(names, spareName), number)[0])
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

func (s supply) fill(name string, number uint64, size, usualWrite int64) (_ *segment, err error) {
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
	made := &segment{stamp{number, random()}, s.log, min(length, maxSegment)}
	if _, err := file.WriteAt(made.preface(), 0); err != nil {
		return nil, err
	}
	return made, file.Sync()
}

// release takes the segments before a number out of the log. The voucher must say so already.
func (s supply) release(before uint64) error {
	names, err := s.dir.List()
	if err != nil {
		return err
	}
	spares := len(numbersOf(names, spareName))
	for _, number := range numbersOf(names, segmentName) {
		if number >= before {
			break
		}
		size, err := sizeOf(s.dir, segmentName(number))
		switch {
		case err != nil:
		case spares >= maxSpares || size < maxSegment || size >= 2*maxSegment:
			err = s.dir.Remove(segmentName(number))
		default:
			spares++
			err = s.dir.Rename(segmentName(number), spareName(number))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func sizeOf(dir Dir, name string) (int64, error) {
	file, err := dir.Open(name)
	if err != nil {
		return 0, err
	}
	size, err := file.Size()
	return size, errors.Join(err, file.Close())
}
