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
// vouches for, its length, and its payload. What is read must read the same after an Open.
func FuzzRead(f *testing.F) {
	entry := appendEntry(nil, &raft.Log{Index: 7, Data: []byte("data")})
	records := slices.Concat([]byte{byte(entryRecord), 0, byte(len(entry))}, entry, []byte{byte(deleteRecord), 60, 16}, make([]byte, 16), []byte{byte(voucherRecord), 100, 0})
	f.Add(records, uint16(0), []byte(nil))
	f.Add(records, uint16(80), []byte("damage"))
	f.Add([]byte{byte(sealRecord), 0, 0}, uint16(0), []byte(nil))

	f.Fuzz(func(t *testing.T, records []byte, at uint16, raw []byte) {
		s := segment{stamp{1, 2}, prefaceBytes}
		content := s.preface()
		for len(records) >= 3 {
			end, start := min(3+int(records[2]), len(records)), len(content)
			content = append(beginRecord(content), records[3:end]...)
			s.endRecord(content[start:], kind(records[0]), int64(start), int64(records[1]))
			records = records[end:]
		}
		content = append(content, make([]byte, max(int(at)+len(raw)-len(content), 0))...)
		copy(content[at:], raw)
		dir := unsyncedDir{SystemDir(t.TempDir())}
		if err := os.WriteFile(dir.Path(segmentName(1)), content, 0o600); err != nil {
			t.Fatal(err)
		}

		before, err := read(dir)
		if errors.Is(err, ErrCorrupt) {
			return
		}
		log, _, openErr := Open(dir)
		if err := cmp.Or(err, openErr); err != nil {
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
		if after, err := read(dir); err != nil || len(after.index) != len(before.index) {
			t.Errorf("%d entries have become %d, with the error %v", len(before.index), len(after.index), err)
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
