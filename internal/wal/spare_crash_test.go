package wal_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wal"
)

// The histories of crash_test.go never fill a segment that is large enough to be kept as a spare.
func TestCrashWhileOldSegmentsAreUsedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := &history{t: t, rng: rand.New(rand.NewPCG(7, 0)), files: harness.NewFiles(), allowed: []model{nil}}
		var (
			spared atomic.Bool
			all    []crash
		)
		dir := h.files.Dir(func(harness.Change) error {
			h.mu.Lock()
			defer h.mu.Unlock()
			if spared.Load() && len(all) < 70 {
				all = append(all, crash{h.files.Clone(), h.allowed})
			}
			return nil
		})
		var err error
		h.log, err = wal.Create(dir)
		must(t, err)
		for index := uint64(1); len(all) < 70 && index < 100; index++ {
			entry := &raft.Log{Index: index, Term: 1, Data: bytes.Repeat([]byte{byte(index)}, 1_300_000)}
			h.allow(append(slices.Clone(h.current()), entry))
			must(t, h.log.Append([]*raft.Log{entry}))
			if synctest.Wait(); index%2 == 0 {
				h.delete(0, index-1)
				synctest.Wait()
			}
			for name := range h.files.Sizes() {
				spared.CompareAndSwap(false, strings.HasSuffix(name, ".spare"))
			}
		}
		must(t, h.log.Close())
		if len(all) == 0 {
			t.Fatal("no segment was kept")
		}
		for _, c := range all {
			for _, first := range []crash{c.powerCut(h.rng), c} {
				_, after := first.open(t)
				after.powerCut(h.rng).open(t)
			}
		}
	})
}
