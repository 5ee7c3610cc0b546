package wal_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wal"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open resumes a log unless it is damaged.
func open(dir wal.Dir) (_ *wal.Log, torn bool, _ error) {
	found, err := wal.Read(dir)
	if err == nil {
		err = found.Damage
	}
	if err != nil {
		return nil, false, err
	}
	log, err := found.Resume()
	return log, found.Torn, err
}

func sound(harness.Change) error { return nil }

// model is the entries of a log. It is replaced, and never modified.
type model []*raft.Log

func (m model) last() uint64 {
	if len(m) == 0 {
		return 0
	}
	return m[len(m)-1].Index
}

func (m model) without(first, last uint64) model {
	return slices.DeleteFunc(slices.Clone(m), func(l *raft.Log) bool { return first <= l.Index && l.Index <= last })
}

func (m model) equals(other model) bool {
	return slices.EqualFunc(m, other, func(a, b *raft.Log) bool {
		return a.Index == b.Index && a.Term == b.Term && a.Type == b.Type && a.AppendedAt.Equal(b.AppendedAt) &&
			bytes.Equal(a.Data, b.Data) && bytes.Equal(a.Extensions, b.Extensions)
	})
}

func (m model) String() string {
	if len(m) == 0 {
		return "no entries"
	}
	return fmt.Sprintf("%d entries from %d to %d", len(m), m[0].Index, m.last())
}

func entriesOf(log *wal.Entries) (m model, _ error) {
	first, last := log.Bounds()
	for index := max(first, 1); index <= last; index++ {
		if entry, err := log.Get(index); err == nil {
			m = append(m, &entry)
		} else if !errors.Is(err, raft.ErrLogNotFound) {
			return nil, err
		}
	}
	return m, nil
}

// history does random things to a log, and knows what a crash may leave of it.
type history struct {
	t     *testing.T
	rng   *rand.Rand
	files *harness.Files
	log   *wal.Log
	term  uint64

	mu      sync.Mutex
	allowed []model // the last one known to be on disk, and each since
}

func (h *history) allow(m model) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.allowed = append(h.allowed, m)
}

func (h *history) synced(err error) {
	must(h.t, err)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.allowed = h.allowed[len(h.allowed)-1:]
}

func (h *history) current() model { return h.allowed[len(h.allowed)-1] }

func (h *history) append(gap uint64) {
	var entries []*raft.Log
	for i := range uint64(1 + h.rng.IntN(3)) {
		h.term++
		data := make([]byte, []int{0, 10, 300, 5000, 30_000}[h.rng.IntN(5)])
		for at := range data {
			data[at] = byte(h.rng.Uint32())
		}
		entry := &raft.Log{Index: h.current().last() + 1, Term: h.term, Type: raft.LogType(i), Data: data, Extensions: data[:len(data)/10], AppendedAt: time.Unix(int64(h.term), 0)}
		entry.Index, gap = entry.Index+gap, 0
		entries = append(entries, entry)
		h.allow(append(slices.Clone(h.current()), entry))
	}
	must(h.t, h.log.Append(entries))
}

func (h *history) delete(first, last uint64) {
	h.allow(h.current().without(first, last))
	h.synced(h.log.Delete(first, last))
}

func (h *history) step(dir wal.Dir) {
	last := h.current().last()
	switch dice := h.rng.IntN(20); {
	case dice < 7:
		h.append(0)
		h.synced(h.log.Sync())
	case dice < 11:
		h.append(0)
	case dice == 11:
		h.append(5)
		h.log.SyncSoon()
		h.synced(h.log.Await(h.t.Context(), h.log.Written()))
	case dice < 14:
		h.delete(last-h.rng.Uint64N(min(last, 4)+1), last)
	case dice < 17:
		h.delete(0, last-h.rng.Uint64N(min(last, 6)+1))
	case dice < 19:
		time.Sleep(time.Second)
	default:
		h.synced(h.log.Close())
		var err error
		h.log, _, err = open(dir)
		must(h.t, err)
	}
	synctest.Wait()
}

// crash is the files at some moment, and what may be found in them.
type crash struct {
	files   *harness.Files
	allowed []model
}

// crashes runs a history, and returns a crash from within each change that it makes.
func crashes(t *testing.T, seed uint64, steps int) (all []crash) {
	h := &history{t: t, rng: rand.New(rand.NewPCG(seed, 0)), files: harness.NewFiles(), allowed: []model{nil}}
	var created atomic.Bool
	dir := h.files.Dir(func(harness.Change) error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if created.Load() {
			all = append(all, crash{h.files.Clone(), h.allowed})
		}
		return nil
	})
	var err error
	h.log, err = wal.Create(dir)
	must(t, err)
	created.Store(true)
	for range steps {
		h.step(dir)
	}
	h.synced(h.log.Close())
	return append(all, crash{h.files, h.allowed})
}

// open opens the log after a crash, and checks it. It returns crashes from within
// that opening, and one from just after it, which must leave what was found.
func (c crash) open(t *testing.T) (during []crash, after crash) {
	t.Helper()
	var opened atomic.Bool
	var mu sync.Mutex
	log, _, err := open(c.files.Dir(func(harness.Change) error {
		mu.Lock()
		defer mu.Unlock()
		if !opened.Load() {
			during = append(during, crash{c.files.Clone(), c.allowed})
		}
		return nil
	}))
	must(t, err)
	opened.Store(true)
	after.files = c.files.Clone()
	found, err := entriesOf(log.Entries)
	must(t, errors.Join(err, log.Close()))
	if !slices.ContainsFunc(c.allowed, found.equals) {
		t.Fatalf("the log has %v; want one of %v", found, c.allowed)
	}
	after.allowed = []model{found}
	return during, after
}

func (c crash) powerCut(rng *rand.Rand) crash { return crash{c.files.AfterPowerCut(rng), c.allowed} }

func TestCrashWithinAnyWriteLeavesAllThatWasSyncedAndNothingThatWasDeleted(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rng, all := rand.New(rand.NewPCG(seed, 1)), crashes(t, seed, 60)
				if sizes := all[len(all)-1].files.Sizes(); sizes["0000000000000001.wal"] != 0 {
					t.Errorf("the first segment was never given back: %v", sizes)
				}
				for _, c := range all {
					// The power fails, or the process alone; and then the power fails, as it starts again or after.
					for _, first := range []crash{c.powerCut(rng), c.powerCut(rng), c} {
						during, after := first.open(t)
						after.powerCut(rng).open(t)
						during[rng.IntN(len(during))].powerCut(rng).open(t)
					}
				}
			})
		})
	}
}

// The system keeps pages in its cache that it has failed to store, and thinks them clean.
func TestWhatIsFoundAfterAFailedChangeIsMadeToLast(t *testing.T) {
	for failing := range 40 {
		synctest.Test(t, func(t *testing.T) {
			files, rng := harness.NewFiles(), rand.New(rand.NewPCG(uint64(failing), 2))
			var left atomic.Int64
			log, err := wal.Create(files.Dir(func(harness.Change) error {
				if left.Add(-1) == 0 {
					return syscall.EIO
				}
				return nil
			}))
			must(t, err)
			left.Store(int64(failing) + 1)
			allowed := []model{nil}
			for index := uint64(1); err == nil && index < 20; index++ {
				entry := &raft.Log{Index: index, Data: bytes.Repeat([]byte{byte(index)}, 20_000)}
				allowed = append(allowed, append(slices.Clone(allowed[len(allowed)-1]), entry))
				if err = cmp.Or(log.Append([]*raft.Log{entry}), log.Sync()); err == nil {
					allowed = allowed[1:]
				}
				synctest.Wait()
			}
			if later := log.Sync(); !errors.Is(later, err) {
				t.Errorf("change %d: the error was %v, and then %v", failing, err, later)
			}
			_ = log.Close()
			_, after := crash{files, allowed}.open(t)
			for range 5 {
				after.powerCut(rng).open(t)
			}
		})
	}
}
