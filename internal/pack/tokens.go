package pack

import (
	"encoding/binary"
	"math"
	"time"
)

// This file writes MessagePack's values, each in its shortest form.

// appendNumber appends a code, and the low bytes of x.
func appendNumber(buf []byte, code byte, size int, x uint64) []byte {
	return binary.BigEndian.AppendUint64(append(buf, code), x<<(64-8*size))[:len(buf)+1+size]
}

// appendShortest picks among the codes from first, which are for 1, 2, 4 and 8
// bytes. magnitude must fit in that many.
func appendShortest(buf []byte, first byte, magnitude, x uint64) []byte {
	size := 1
	for ; size < 8 && magnitude>>(8*size) != 0; size *= 2 {
		first++
	}
	return appendNumber(buf, first, size, x)
}

func appendInt(buf []byte, x int64) []byte {
	if x >= -32 && x <= math.MaxInt8 {
		return append(buf, byte(x))
	}
	return appendShortest(buf, int8Code, uint64(max(x, ^x))<<1, uint64(x))
}

func appendUint(buf []byte, x uint64) []byte {
	if x <= math.MaxInt8 {
		return append(buf, byte(x))
	}
	return appendShortest(buf, uint8Code, x, x)
}

func appendStringHead(buf []byte, size int) []byte {
	if size < 32 {
		return append(buf, smallStringCode|byte(size))
	}
	return appendShortest(buf, string8Code, uint64(size), uint64(size))
}

func appendBytesHead(buf []byte, size int) []byte {
	return appendShortest(buf, bytes8Code, uint64(size), uint64(size))
}

func appendCount(buf []byte, small, code16 byte, n int) []byte {
	switch {
	case n < 16:
		return append(buf, small|byte(n))
	case n <= math.MaxUint16:
		return appendNumber(buf, code16, 2, uint64(n))
	}
	return appendNumber(buf, code16+1, 4, uint64(n))
}

// appendTime writes the shortest of MessagePack's three timestamps.
func appendTime(buf []byte, t time.Time) []byte {
	seconds, nanos := uint64(t.Unix()), uint64(t.Nanosecond())
	switch {
	case seconds>>32 == 0 && nanos == 0:
		return appendNumber(append(buf, time32Code), timeType, 4, seconds)
	case seconds>>34 == 0:
		return appendNumber(append(buf, time64Code), timeType, 8, nanos<<34|seconds)
	}
	return binary.BigEndian.AppendUint64(appendNumber(append(buf, time96Code, 12), timeType, 4, nanos), seconds)
}
