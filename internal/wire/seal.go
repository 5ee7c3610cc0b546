package wire

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// An entry is stored as the magic, the format as one byte, its content, and the
// CRC-32C of the format and the content. Bolt has no checksum, and one changed bit
// would make a replica differ in silence.
const (
	// entryMagic tells our entries from any others in the same log. Its first byte
	// starts no UTF-8 text and no MessagePack value.
	entryMagic = "\xc1once"
	sumBytes   = 4
)

// AppendEntry appends the encoding of e to buf. It fails if that would not decode.
func AppendEntry(buf []byte, e *Entry) ([]byte, error) {
	start, format := len(buf)+len(entryMagic), max(e.Format, 1)
	if err := CheckFormat(format, Format); err != nil {
		return nil, err
	}
	buf, err := encode(append(append(buf, entryMagic...), byte(format)), e)
	if err != nil {
		return nil, err
	}
	return appendSum(buf, start), nil
}

// Unreadable returns an entry of ours at which every replica stops.
func Unreadable() []byte { return []byte(entryMagic + "\x00") }

func appendSum(buf []byte, start int) []byte {
	return binary.BigEndian.AppendUint32(buf, crc32.Checksum(buf[start:], castagnoli))
}

func sumIsRight(b []byte) bool {
	end := len(b) - sumBytes
	return end > len(entryMagic) && crc32.Checksum(b[len(entryMagic):end], castagnoli) == binary.BigEndian.Uint32(b[end:])
}

// IsEntry reports whether b is one of our entries, of any format. So is one with
// damage to a byte of its magic, which must not be skipped as someone else's.
func IsEntry(b []byte) bool {
	if len(b) <= len(entryMagic) {
		return false
	}
	wrong := 0
	for i := range len(entryMagic) {
		if b[i] != entryMagic[i] {
			wrong++
		}
	}
	return wrong == 0 || (wrong == 1 && sumIsRight(b))
}

// DecodeEntry is the inverse of [AppendEntry].
func DecodeEntry(b []byte) (*Entry, error) {
	if !IsEntry(b) {
		return nil, fmt.Errorf("%w: not a raftonce entry", ErrMalformed)
	}
	// The checksum goes first, or a damaged format would ask for a later release.
	if !sumIsRight(b) || string(b[:len(entryMagic)]) != entryMagic {
		return nil, errChecksum
	}
	format := uint64(b[len(entryMagic)])
	if err := CheckFormat(format, Format); err != nil {
		return nil, err
	}
	e := new(Entry)
	if format > 1 {
		e.Format = format
	}
	if err := decode(b[len(entryMagic)+1:len(b)-sumBytes], e); err != nil {
		return nil, err
	}
	return e, nil
}
