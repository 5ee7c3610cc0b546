package wal

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
)

// The voucher is a file of its own, since what destroys the last records would take
// anything beside them along. It has two copies, in different sectors. They are written one after
// the other, the older first, so that a torn write or damage leaves one.
const (
	voucherName  = "voucher"
	voucherBytes = 6*8 + 4
	copyStride   = 4096
)

// position is a place between two records.
type position struct {
	segment uint64
	offset  int64
}

func (p position) before(other position) bool {
	return cmp.Or(cmp.Compare(p.segment, other.segment), cmp.Compare(p.offset, other.offset)) < 0
}

// voucher says what a reader must find.
type voucher struct {
	log    ID
	serial uint64   // counts the writes of the file
	start  position // nothing before this is needed any more
	synced position // all before this had been synced
}

func (v voucher) encode() (b []byte) {
	for _, field := range []uint64{uint64(v.log), v.serial, v.start.segment, uint64(v.start.offset), v.synced.segment, uint64(v.synced.offset)} {
		b = binary.BigEndian.AppendUint64(b, field)
	}
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func decodeVoucher(b []byte) (_ voucher, ok bool) {
	field := func(i int) uint64 { return binary.BigEndian.Uint64(b[8*i:]) }
	v := voucher{ID(field(0)), field(1), position{field(2), int64(field(3))}, position{field(4), int64(field(5))}}
	return v, slices.Equal(b, v.encode())
}

// readVoucher returns the later of the sound copies.
func readVoucher(dir Dir, names []string) (latest voucher, _ error) {
	if !slices.Contains(names, voucherName) {
		return latest, corrupt(dir, voucherName, "it is missing")
	}
	file, err := dir.Open(voucherName)
	if err != nil {
		return latest, err
	}
	defer func() { _ = file.Close() }()
	b := make([]byte, copyStride+voucherBytes)
	if _, err := file.ReadAt(b, 0); err != nil && !errors.Is(err, io.EOF) {
		return latest, err
	}
	for _, one := range [][]byte{b[:voucherBytes], b[copyStride:]} {
		if v, ok := decodeVoucher(one); ok && v.serial > latest.serial {
			latest = v
		}
	}
	if latest.serial == 0 {
		return latest, corrupt(dir, voucherName, "both of its copies are damaged")
	}
	return latest, nil
}

// vouchers writes the voucher. It is safe for concurrent use.
type vouchers struct {
	writing chan struct{} // holds a token during a write, and guards latest
	file    File
	latest  voucher
}

// openVouchers writes the latest copy again, in its own place. After a failed sync it may be in the
// system's cache alone, and the next write would then tear the only one on disk.
func openVouchers(dir Dir, latest voucher) (*vouchers, error) {
	file, err := dir.Create(voucherName)
	if err != nil {
		return nil, err
	}
	w := &vouchers{writing: make(chan struct{}, 1), file: file}
	if err = w.write(latest); err == nil {
		err = w.writeOlder(latest)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return w, nil
}

// raise moves the two positions on. One that lies before the voucher's own leaves that as it is.
func (w *vouchers) raise(start, synced position) error {
	w.writing <- struct{}{}
	defer func() { <-w.writing }()
	next := w.latest
	if next.start.before(start) {
		next.start = start
	}
	if next.synced.before(synced) {
		next.synced = synced
	}
	if next == w.latest {
		return nil
	}
	if err := w.writeOlder(next); err != nil {
		return err
	}
	return w.writeOlder(next)
}

func (w *vouchers) writeOlder(v voucher) error {
	v.serial = w.latest.serial + 1
	return w.write(v)
}

func (w *vouchers) write(v voucher) error {
	if _, err := w.file.WriteAt(v.encode(), int64(v.serial%2)*copyStride); err != nil {
		return err
	}
	if err := w.file.Sync(); err != nil {
		return err
	}
	w.latest = v
	return nil
}
