package wal

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
)

// A segment starts with the magic, and then has its log's ID, its number, its salt and its least size in 8
// bytes each, and the CRC-32C of all those.
const (
	magic        = "\xc1raftonce log 2\n"
	prefaceBytes = int64(len(magic) + 4*8 + 4)
)

// Each segment is twice as large as the one before, between these. A node that writes
// little, as in a test, thus writes few zeros.
const (
	minSegment = 64 << 10
	maxSegment = 4 << 20
)

const (
	segmentSuffix = ".wal" // not ".log", which scripts that tidy a disk look for
	spareSuffix   = ".spare"
)

func segmentName(number uint64) string { return fmt.Sprintf("%016d%s", number, segmentSuffix) }
func spareName(number uint64) string   { return fmt.Sprintf("%016d%s", number, spareSuffix) }

// numbersOf returns those of the files whose names are as name makes them, in order.
func numbersOf(names []string, name func(uint64) string) (numbers []uint64) {
	for _, one := range names {
		digits, _, _ := strings.Cut(one, ".")
		if number, err := strconv.ParseUint(digits, 10, 64); err == nil && name(number) == one {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// ID tells one log from any other. It is never 0.
type ID uint64

// segment is what its preface says of a file.
type segment struct {
	stamp
	log  ID
	size int64 // records may go past it, and the file then grows
}

func (s segment) preface() []byte {
	b := []byte(magic)
	for _, field := range []uint64{uint64(s.log), s.number, s.salt, uint64(s.size)} {
		b = binary.BigEndian.AppendUint64(b, field)
	}
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func decodePreface(b []byte) (_ segment, ok bool) {
	field := func(i int) uint64 { return binary.BigEndian.Uint64(b[len(magic)+8*i:]) }
	s := segment{stamp{field(1), field(2)}, ID(field(0)), int64(field(3))}
	return s, bytes.Equal(b, s.preface())
}

func random() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // it never fails
	return binary.BigEndian.Uint64(b[:])
}

// ErrCorrupt is matched by the error for damage to what had been synced.
var ErrCorrupt = errors.New("is corrupt")

func corrupt(dir Dir, name, format string, args ...any) error {
	return fmt.Errorf("log file %q %w (%s)", dir.Path(name), ErrCorrupt, fmt.Sprintf(format, args...))
}

func damagedAt(dir Dir, p position) error {
	return corrupt(dir, segmentName(p.segment), "the record at byte %d is damaged", p.offset)
}
