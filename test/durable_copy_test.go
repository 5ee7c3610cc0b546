package test

import (
	"context"
	"io"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// crampedShelf has no room for a copy of its state while failures are left.
type crampedShelf struct {
	*shelf
	failures *atomic.Int64
}

func (s crampedShelf) Snapshot() (io.WriterTo, error) {
	if s.failures.Add(-1) >= 0 {
		return nil, syscall.ENOSPC
	}
	return s.shelf.Snapshot()
}

// withFailingCopies tells a story of nodes on disk that cut their logs all the time, and whose first copies fail.
func withFailingCopies(t *testing.T, copies int64, story func(t *testing.T, b *bubble)) {
	var failures atomic.Int64
	failures.Store(copies)
	shelves := map[string]*shelf{}
	inBubble(t, func(c *raftonce.Config) {
		if shelves[c.ID] == nil {
			var err error
			shelves[c.ID], err = openShelf(c.Dir)
			must(t, err)
		}
		c.Service = crampedShelf{shelves[c.ID], &failures}
		c.TuneRaft = func(r *raft.Config) { r.SnapshotThreshold, r.SnapshotInterval, r.TrailingLogs = 2, time.Second/2, 0 }
	}, func(t *testing.T, b *bubble) {
		for _, s := range shelves {
			t.Cleanup(func() { _ = s.Close() })
		}
		if story(t, b); failures.Load() == copies {
			t.Error("no copy was tried")
		}
	})
}

func applyAndPause(t *testing.T, leader *bubbleNode) {
	_, err := leader.Apply(bounded(t), []byte("work"))
	must(t, err)
	time.Sleep(200 * time.Millisecond)
}

// The next copy waits for a pause, in which a busy leader cuts its log several times.
func TestFollowerCatchesUpUnderLoadAfterACopyHasFailed(t *testing.T) {
	withFailingCopies(t, 1, func(t *testing.T, b *bubble) {
		leader, follower, _ := b.roles()
		must(t, follower.Close())
		for range 25 {
			applyAndPause(t, leader)
		}
		missed := leader.Raft().LastIndex()
		b.start(follower)
		b.within(30*time.Second, "the follower to catch up", func() bool {
			applyAndPause(t, leader)
			return follower.Raft().AppliedIndex() >= missed
		})
	})
}

// They come five times as fast as copies are tried.
func TestBackupsThatAreGivenUpHoldNoLog(t *testing.T) {
	const backups = 40
	withFailingCopies(t, backups, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		var halfway uint64
		for i := range backups {
			if applyAndPause(t, leader); i == backups/2 {
				halfway = leader.Raft().LastIndex()
			}
			ctx, cancel := context.WithTimeout(t.Context(), 800*time.Millisecond)
			if err := leader.Backup(ctx, io.Discard); err == nil {
				t.Error("a backup has worked with no copy")
			}
			cancel()
		}
		if first, _ := leader.disk.FirstIndex(); first != 0 && first < halfway {
			t.Errorf("the log is kept from %d to %d", first, leader.Raft().LastIndex())
		}
	})
}
