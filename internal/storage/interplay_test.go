package storage_test

import (
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/harness"
)

// Appends, conflicts, compactions and the move come in any order, until a change fails at some step. The
// node then starts again, with or without a power cut.
func TestMoveAmidConflictsAndCompactionsKeepsEveryAckedEntry(t *testing.T) {
	for seed := range uint64(150) {
		synctest.Test(t, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 1))
			m, disk := newScarred(t)
			var snapshot, last, serial uint64
			acked := map[uint64]string{}
			for range 8 {
				must(t, disk.Close())
				var left atomic.Int64
				left.Store(1 << 40)
				m.during = func(harness.Change) error {
					if left.Add(-1) < 0 {
						return syscall.EIO
					}
					return nil
				}
				if rng.IntN(2) == 0 {
					m.files = m.files.AfterPowerCut(rng)
				}
				var err error
				if disk, err = m.start(); err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				for index, want := range acked {
					var got raft.Log
					if err := disk.Log.GetLog(index, &got); index > snapshot && (err != nil || string(got.Data[:len(want)]) != want) {
						t.Fatalf("seed %d: entry %d is lost or changed: %v", seed, index, err)
					}
				}
				last, _ = disk.Log.LastIndex()
				last = max(last, snapshot)
				left.Store(rng.Int64N(80))
				for step := 0; err == nil && step < 60; step++ {
					switch op := rng.IntN(12); {
					case op == 0:
						err = disk.MoveLog()
					case op == 1 && last > snapshot:
						from := snapshot + 1 + rng.Uint64N(last-snapshot)
						for index := from; index <= last; index++ {
							delete(acked, index)
						}
						err, last = disk.Log.DeleteRange(from, last), from-1
					case op == 2 && last > snapshot:
						budget := left.Swap(1 << 40)
						if synctest.Wait(); disk.Err() != nil {
							err = disk.Err()
							break
						}
						snapshot += 1 + rng.Uint64N(last-snapshot+3) // perhaps a leader's, beyond the log
						m.snapshot(disk, snapshot)
						last = max(last, snapshot)
						left.Store(budget)
						err = disk.Log.DeleteRange(1, snapshot-min(snapshot, rng.Uint64N(3)))
					default:
						serial++
						data := append(label(serial), make([]byte, rng.IntN(30<<10))...)
						if err = disk.Log.StoreLog(&raft.Log{Index: last + 1, Term: 1, Type: raft.LogNoop, Data: data}); err == nil {
							last++
							acked[last] = string(label(serial))
						}
					}
				}
				_ = disk.Close()
			}
		})
	}
}
