package main

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

// A tally stands for a run of lines. The service keeps one of what it has got,
// and the producer's cursor is one of what it has read.
type tally struct {
	lines  uint64
	digest [sha256.Size]byte // chained, so it covers the lines' order too
}

func (t *tally) add(line []byte) {
	t.lines++
	t.digest = sha256.Sum256(append(t.digest[:], line...))
}

func (t *tally) encode() []byte {
	return append(binary.BigEndian.AppendUint64(nil, t.lines), t.digest[:]...)
}

// decodeTally takes nothing, as from a name with no cursor, for no lines.
func decodeTally(b []byte) (tally, error) {
	switch len(b) {
	case 0:
		return tally{}, nil
	case 8 + sha256.Size:
		return tally{binary.BigEndian.Uint64(b), [sha256.Size]byte(b[8:])}, nil
	}
	return tally{}, fmt.Errorf("%d bytes are no tally of lines", len(b))
}

func (t *tally) String() string { return fmt.Sprintf("%d lines with digest %x", t.lines, t.digest[:8]) }
