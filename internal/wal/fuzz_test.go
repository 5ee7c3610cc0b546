package wal

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
)

// FuzzRead makes a segment of records with right checksums, which would otherwise stop nearly
// every mutation, and then writes raw bytes over it. Each record is given as its kind, what it
// vouches for, its length, and its payload. What is read must read the same, and undamaged, once it has been resumed.
func FuzzRead(f *testing.F) {
	entry := appendEntry(nil, &raft.Log{Index: 7, Data: []byte("data")})
	records := slices.Concat([]byte{byte(entryRecord), 0, byte(len(entry))}, entry, []byte{byte(deleteRecord), 60, 16}, make([]byte, 16), []byte{byte(entryRecord), 100, byte(len(entry))}, appendEntry(nil, &raft.Log{Index: 8, Data: []byte("more")}))
	f.Add(records, uint16(0), []byte(nil), int64(0), int64(0))
	f.Add(records, uint16(80), []byte("damage"), int64(0), int64(100))
	f.Add([]byte{byte(sealRecord), 0, 0}, uint16(0), []byte(nil), int64(0), int64(0))

	f.Fuzz(func(t *testing.T, records []byte, at uint16, raw []byte, start, synced int64) {
		s := segment{stamp{1, 2}, 3, prefaceBytes}
		content := s.preface()
		for len(records) >= 3 {
			end, offset := min(3+int(records[2]), len(records)), len(content)
			content = append(beginRecord(content), records[3:end]...)
			s.endRecord(content[offset:], kind(records[0]), int64(offset), int64(records[1]))
			records = records[end:]
		}
		content = append(content, make([]byte, max(int(at)+len(raw)-len(content), 0))...)
		copy(content[at:], raw)
		dir := unsyncedDir{SystemDir(t.TempDir())}
		v := voucher{log: s.log, serial: 2, start: position{1, start}, synced: position{1, synced}}
		if err := cmp.Or(os.WriteFile(dir.Path(segmentName(1)), content, 0o600), os.WriteFile(dir.Path(voucherName), v.encode(), 0o600)); err != nil {
			t.Fatal(err)
		}

		before, err := Read(dir)
		if err != nil {
			t.Fatal(err)
		}
		log, err := before.Resume()
		if err != nil && before.Damage != nil && errors.Is(err, ErrCorrupt) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		for _, p := range before.index {
			if got, err := log.Get(p.index); err != nil || got.Index != p.index {
				t.Errorf("entry %d reads as entry %d, with the error %v", p.index, got.Index, err)
			}
		}
		if err := log.Close(); err != nil {
			t.Fatal(err)
		}
		if after, err := Read(dir); err != nil || after.Damage != nil || len(after.index) != len(before.index) {
			t.Errorf("%d entries have become %+v, with the error %v", len(before.index), after, err)
		}
	})
}

// unsyncedDir spares the fuzzer the disk's time.
type unsyncedDir struct{ SystemDir }

func (unsyncedDir) Sync() error { return nil }

func (d unsyncedDir) Create(name string) (File, error) {
	file, err := d.SystemDir.Create(name)
	return unsyncedFile{file}, err
}

type unsyncedFile struct{ File }

func (unsyncedFile) Sync() error { return nil }
