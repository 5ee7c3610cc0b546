package wal_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wal"
)

// small returns a closed log of two segments in use, with a cut and a compaction, and its entries.
func small(t *testing.T) (files *harness.Files, entries model) {
	synctest.Test(t, func(t *testing.T) {
		files = harness.NewFiles()
		log, err := wal.Create(files.Dir(sound))
		must(t, err)
		for index := range uint64(9) {
			data := []byte("an entry")
			if index == 4 {
				data = make([]byte, 65_200) // which is more than the first segment has left
			}
			synctest.Wait()
			must(t, cmp.Or(log.Append([]*raft.Log{{Index: index + 1, Term: 1, Data: data}}), log.Sync()))
		}
		must(t, cmp.Or(log.Delete(9, 9), log.Delete(1, 1), log.Append([]*raft.Log{{Index: 9, Term: 2, Data: []byte("the last")}})))
		entries, err = entriesOf(log.Entries)
		synctest.Wait()
		must(t, errors.Join(err, log.Close()))
	})
	return files, entries
}

// wholeOrRefused reports whether the log was refused, by an error that names the file.
func wholeOrRefused(t *testing.T, files *harness.Files, want model, name, damage string) (refused bool) {
	t.Helper()
	found, err := wal.Read(files.Dir(sound))
	must(t, err)
	got, err := entriesOf(found.Entries)
	if refused = found.Damage != nil; refused {
		if !errors.Is(found.Damage, wal.ErrCorrupt) || !strings.Contains(found.Damage.Error(), name) {
			t.Fatalf("%s %s: %v", name, damage, found.Damage)
		}
		want = want[max(len(want)-len(got), 0):] // what lies behind the damage must be right too
	}
	if err != nil || !got.equals(want) {
		t.Fatalf("%s %s: the log has %v, with the error %v; want %v", name, damage, got, err, want)
	}
	return refused
}

func contentOf(t *testing.T, files *harness.Files, name string) []byte {
	file, err := files.Dir(sound).Open(name)
	must(t, err)
	content := make([]byte, files.Sizes()[name])
	_, err = file.ReadAt(content, 0)
	must(t, err)
	return content
}

func TestAnyFlippedByteOfAClosedLogLeavesItWholeOrRefused(t *testing.T) {
	t.Parallel()
	files, want := small(t)
	refused := 0
	for name, size := range files.Sizes() {
		content := contentOf(t, files, name)
		for offset := range size {
			// Amid zeros, which are unused or of the one large entry, every 97th byte will do.
			if near := content[max(offset-64, 0):min(offset+64, size)]; offset%97 != 0 && len(bytes.Trim(near, "\x00")) == 0 {
				continue
			}
			mask := byte(1) << (offset % 8)
			files.Flip(name, offset, mask)
			if wholeOrRefused(t, files, want, name, fmt.Sprint("flipped at ", offset)) {
				refused++
			}
			files.Flip(name, offset, mask)
		}
	}
	if entryBytes := 9 * len("an entry"); refused < entryBytes {
		t.Errorf("only %d flips were refused", refused)
	}
}

func TestLostSegmentIsRefusedUnlessItWasUnused(t *testing.T) {
	files, want := small(t)
	for _, name := range []string{firstSegment, "0000000000000002.wal", "voucher"} {
		damaged := files.Clone()
		must(t, damaged.Dir(sound).Remove(name))
		if !wholeOrRefused(t, damaged, want, name, "removed") {
			t.Errorf("without %s, the log opens", name)
		}
	}
	spared := files.Clone()
	must(t, spared.Dir(sound).Remove("0000000000000003.wal"))
	if wholeOrRefused(t, spared, want, "the unused segment", "removed") {
		t.Error("without its unused segment, the log is refused")
	}
	if _, _, err := open(harness.NewFiles().Dir(sound)); !errors.Is(err, wal.ErrCorrupt) {
		t.Errorf("with no file at all, the error is %v", err)
	}
	if _, err := wal.Create(files.Dir(sound)); err == nil {
		t.Error("a log with entries was made anew")
	}
}

func TestLogThatIsResumedBehindDamageIsSoundFromThenOn(t *testing.T) {
	files, want := small(t)
	files.Flip(firstSegment, int64(bytes.LastIndex(contentOf(t, files, firstSegment)[:250], []byte("an entry"))), 1)
	found, err := wal.Read(files.Dir(sound))
	must(t, err)
	if first, last := found.Bounds(); found.Damage == nil || first != 4 || last != 9 {
		t.Fatalf("entries %d to %d are found behind the damage %v", first, last, found.Damage)
	}
	log, err := found.Resume()
	must(t, err)
	must(t, log.Close())
	if wholeOrRefused(t, files.AfterPowerCut(rand.New(rand.NewPCG(1, 1))), want.without(0, 3), firstSegment, "resumed") {
		t.Error("the damage is found again")
	}
}

func TestIdleLogVouchesForItsLastWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := harness.NewFiles()
		log, err := wal.Create(files.Dir(sound))
		must(t, err)
		must(t, cmp.Or(log.Append([]*raft.Log{{Index: 1, Data: make([]byte, 500)}}), log.Sync()))
		damage := func() (torn bool, _ error) {
			crashed := files.Clone()
			crashed.Flip("0000000000000001.wal", 300, 1)
			log, torn, err := open(crashed.Dir(sound))
			if err == nil {
				err = log.Close()
			}
			return torn, err
		}
		if torn, err := damage(); !torn || err != nil {
			t.Errorf("just after the write, damage gives torn = %t, and the error %v", torn, err)
		}
		time.Sleep(time.Second)
		if _, err := damage(); !errors.Is(err, wal.ErrCorrupt) {
			t.Errorf("a second later, damage gives the error %v", err)
		}

		files.Flip("0000000000000001.wal", 300, 1)
		if _, err := log.Get(1); !errors.Is(err, wal.ErrCorrupt) {
			t.Errorf("reading the entry gives the error %v", err)
		}
		must(t, log.Close())
	})
}

func TestOldSegmentsAreUsedAgainAndTheirRecordsStayDead(t *testing.T) {
	dir := wal.SystemDir(t.TempDir())
	log, err := wal.Create(dir)
	must(t, err)
	const entries, kept = 160, 8
	data, most := make([]byte, 1<<20), 0
	for index := uint64(1); index <= entries; index++ {
		must(t, cmp.Or(log.Append([]*raft.Log{{Index: index, Data: data}}), log.Sync()))
		if index > kept {
			must(t, log.Delete(0, index-kept))
		}
		names, err := dir.List()
		must(t, err)
		most = max(most, len(names))
	}
	must(t, log.Close())
	log, torn, err := open(dir)
	must(t, err)
	if first, last := log.Bounds(); first != entries-kept+1 || last != entries || torn || most > 12 {
		t.Errorf("the log has entries %d to %d, torn is %t, and there were up to %d files", first, last, torn, most)
	}
	must(t, log.Close())
}
