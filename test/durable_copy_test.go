package test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// hookedShelf calls begin before each copy of its state.
type hookedShelf struct {
	*shelf
	begin func() error
}

// Snapshot reads the whole file at once, or Bolt's locks would stop the fake clock.
func (s hookedShelf) Snapshot() (io.WriterTo, error) {
	view, err := s.shelf.Snapshot()
	if err != nil {
		return nil, err
	}
	hooked := &hookedView{begin: s.begin}
	_, err = view.WriteTo(&hooked.content)
	return hooked, errors.Join(err, view.(io.Closer).Close())
}

type hookedView struct {
	content bytes.Buffer
	begin   func() error
}

func (v *hookedView) WriteTo(w io.Writer) (int64, error) {
	if err := v.begin(); err != nil {
		return 0, err
	}
	return v.content.WriteTo(w)
}

// noRoomFor fails the first so many copies.
func noRoomFor(copies int64) func() error {
	var tried atomic.Int64
	return func() error {
		if tried.Add(1) <= copies {
			return syscall.ENOSPC
		}
		return nil
	}
}

// withCopies tells a story of nodes on disk that cut their logs all the time, and that call begin before each copy.
func withCopies(t *testing.T, begin func() error, story func(t *testing.T, b *bubble)) {
	var tried atomic.Bool
	shelves := map[string]*shelf{}
	inBubble(t, func(c *raftonce.Config) {
		if shelves[c.ID] == nil {
			var err error
			shelves[c.ID], err = openShelf(c.Dir)
			must(t, err)
		}
		c.Service = hookedShelf{shelves[c.ID], func() error { tried.Store(true); return begin() }}
		c.TuneRaft = func(r *raft.Config) { r.SnapshotThreshold, r.SnapshotInterval, r.TrailingLogs = 2, time.Second/2, 0 }
	}, func(t *testing.T, b *bubble) {
		for _, s := range shelves {
			t.Cleanup(func() { _ = s.Close() })
		}
		if story(t, b); !tried.Load() {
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
	withCopies(t, noRoomFor(1), func(t *testing.T, b *bubble) {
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
	withCopies(t, noRoomFor(backups), func(t *testing.T, b *bubble) {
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

func TestBackupThatWaitsForAnotherEndsWithItsNode(t *testing.T) {
	var copies delay
	withCopies(t, func() error { copies.wait(); return nil }, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		applyAndPause(t, leader)
		copies.set(10 * time.Second)
		var calls sync.WaitGroup
		var ended atomic.Int64
		for range 2 {
			calls.Go(func() { _ = leader.Backup(t.Context(), io.Discard); ended.Add(1) })
			time.Sleep(time.Second)
		}
		calls.Go(func() { _ = leader.Close() })
		if time.Sleep(7 * time.Second); ended.Load() == 0 {
			t.Error("the second backup still waits for the first one's copy")
		}
		calls.Wait()
	})
}
