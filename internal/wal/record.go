package wal

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"time"

	"github.com/hashicorp/raft"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// kind is what a record says. The values are stored.
type kind uint8

const (
	entryRecord  kind = iota + 1 // an entry of raft's
	deleteRecord                 // the entries in a range are gone
	sealRecord                   // the log goes on in the next segment
)

// A record is a header, and then its payload. The header has, big-endian:
//
//	 0  the segment's tag
//	 4  the payload's length
//	 8  the kind, and in 7 bytes the offset through which the segment had been synced
//	16  the payload's CRC-32C
//	20  the CRC-32C of the segment's number and salt, the record's offset, and the above
const headerBytes = 24

// maxPayload is the most that a header can state, on any platform.
const maxPayload = math.MaxInt32 - headerBytes

// header is that of a record, decoded.
type header struct {
	kind   kind
	length int64
	synced int64
	sum    uint32
}

// stamp ties records to one segment. A file that is used again keeps its old records, and
// a command can hold bytes that look like one; neither has the right salt.
type stamp struct {
	number uint64
	salt   uint64
}

// tag starts every record, so that they can be found behind damage. It is never 0, as an unused part is.
func (s stamp) tag() uint32 { return uint32(s.salt) | 1<<31 }

func (s stamp) sum(offset int64, fields []byte) uint32 {
	var b [24 + headerBytes - 4]byte
	binary.BigEndian.PutUint64(b[0:], s.number)
	binary.BigEndian.PutUint64(b[8:], s.salt)
	binary.BigEndian.PutUint64(b[16:], uint64(offset))
	copy(b[24:], fields)
	return crc32.Checksum(b[:], castagnoli)
}

// beginRecord appends room for a header to buf. Append the payload, and then call endRecord.
func beginRecord(buf []byte) []byte { return append(buf, make([]byte, headerBytes)...) }

// endRecord fills in the header of a record that will lie at offset.
func (s stamp) endRecord(record []byte, k kind, offset, synced int64) {
	payload := record[headerBytes:]
	binary.BigEndian.PutUint32(record[0:], s.tag())
	binary.BigEndian.PutUint32(record[4:], uint32(len(payload)))
	binary.BigEndian.PutUint64(record[8:], uint64(k)<<56|uint64(synced))
	binary.BigEndian.PutUint32(record[16:], crc32.Checksum(payload, castagnoli))
	binary.BigEndian.PutUint32(record[20:], s.sum(offset, record[:20]))
}

// decodeHeader returns false unless b starts with a sound header for that offset.
func (s stamp) decodeHeader(b []byte, offset int64) (_ header, ok bool) {
	if len(b) < headerBytes || binary.BigEndian.Uint32(b) != s.tag() || binary.BigEndian.Uint32(b[20:]) != s.sum(offset, b[:20]) {
		return header{}, false
	}
	both := binary.BigEndian.Uint64(b[8:])
	return header{
		kind: kind(both >> 56), synced: int64(both & (1<<56 - 1)),
		length: int64(binary.BigEndian.Uint32(b[4:])), sum: binary.BigEndian.Uint32(b[16:]),
	}, true
}

func (h header) fits(payload []byte) bool { return crc32.Checksum(payload, castagnoli) == h.sum }

// An entry's payload has its index, its term and its time in 8 bytes each, its type in
// one, the length of its extensions in 4, those extensions, and its data.
const entryFields = 29

func entryBytes(l *raft.Log) int { return entryFields + len(l.Extensions) + len(l.Data) }

func appendEntry(buf []byte, l *raft.Log) []byte {
	var at int64
	if !l.AppendedAt.IsZero() {
		at = l.AppendedAt.UnixNano()
	}
	buf = binary.BigEndian.AppendUint64(buf, l.Index)
	buf = binary.BigEndian.AppendUint64(buf, l.Term)
	buf = binary.BigEndian.AppendUint64(buf, uint64(at))
	buf = binary.BigEndian.AppendUint32(append(buf, byte(l.Type)), uint32(len(l.Extensions)))
	return append(append(buf, l.Extensions...), l.Data...)
}

// decodeEntry returns an entry that points into payload.
func decodeEntry(payload []byte) (l raft.Log, ok bool) {
	if len(payload) < entryFields {
		return l, false
	}
	rest, extensions := payload[entryFields:], int64(binary.BigEndian.Uint32(payload[25:]))
	if extensions > int64(len(rest)) {
		return l, false
	}
	l = raft.Log{Index: binary.BigEndian.Uint64(payload), Term: binary.BigEndian.Uint64(payload[8:]), Type: raft.LogType(payload[24])}
	if at := int64(binary.BigEndian.Uint64(payload[16:])); at != 0 {
		l.AppendedAt = time.Unix(0, at)
	}
	if extensions > 0 {
		l.Extensions = rest[:extensions:extensions]
	}
	if data := rest[extensions:]; len(data) > 0 {
		l.Data = data
	}
	return l, true
}
