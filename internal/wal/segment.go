package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
)

// A segment starts with the magic, and then has its number, its salt and its least size in 8
// bytes each, and the CRC-32C of all those.
const (
	magic        = "\xc1raftonce log 2\n"
	prefaceBytes = int64(len(magic) + 3*8 + 4)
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

// segment is what its preface says of a file.
type segment struct {
	stamp
	size int64 // records may go past it, and the file then grows
}

func (s segment) preface() []byte {
	b := binary.BigEndian.AppendUint64([]byte(magic), s.number)
	b = binary.BigEndian.AppendUint64(b, s.salt)
	b = binary.BigEndian.AppendUint64(b, uint64(s.size))
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func decodePreface(b []byte) (_ segment, ok bool) {
	fields := b[len(magic):]
	s := segment{stamp{binary.BigEndian.Uint64(fields), binary.BigEndian.Uint64(fields[8:])}, int64(binary.BigEndian.Uint64(fields[16:]))}
	return s, bytes.Equal(b, s.preface())
}

// ErrCorrupt is matched by the error for damage to what had been synced.
var ErrCorrupt = errors.New("is corrupt")

func corrupt(dir Dir, number uint64, format string, args ...any) error {
	return fmt.Errorf("log file %q %w (%s)", dir.Path(segmentName(number)), ErrCorrupt, fmt.Sprintf(format, args...))
}
