package test

import (
	"io"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// crampedShelf has no room for the first copy of its state that any node makes.
type crampedShelf struct {
	*shelf
	tried *atomic.Bool
}

func (s crampedShelf) Snapshot() (io.WriterTo, error) {
	if !s.tried.Swap(true) {
		return nil, syscall.ENOSPC
	}
	return s.shelf.Snapshot()
}

// The next copy waits for a pause, in which a busy leader cuts its log several times.
func TestFollowerCatchesUpUnderLoadAfterACopyHasFailed(t *testing.T) {
	var tried atomic.Bool
	shelves := map[string]*shelf{}
	inBubble(t, func(c *raftonce.Config) {
		if shelves[c.ID] == nil {
			var err error
			shelves[c.ID], err = openShelf(c.Dir)
			must(t, err)
		}
		c.Service = crampedShelf{shelves[c.ID], &tried}
		c.TuneRaft = func(r *raft.Config) { r.SnapshotThreshold, r.SnapshotInterval, r.TrailingLogs = 2, time.Second/2, 0 }
	}, func(t *testing.T, b *bubble) {
		for _, s := range shelves {
			t.Cleanup(func() { _ = s.Close() })
		}
		leader, follower, _ := b.roles()
		work := func() {
			_, err := leader.Apply(bounded(t), []byte("work"))
			must(t, err)
			time.Sleep(200 * time.Millisecond)
		}
		must(t, follower.Close())
		for range 25 {
			work()
		}
		missed := leader.Raft().LastIndex()
		b.start(follower)
		b.within(30*time.Second, "the follower to catch up", func() bool { work(); return follower.Raft().AppliedIndex() >= missed })
		if !tried.Load() {
			t.Error("no copy was made")
		}
	})
}
