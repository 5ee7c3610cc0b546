package test

import (
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// hangsWhenElected is a log that hangs from a leader's first entry on, if it is the first to get one once armed.
type hangsWhenElected struct {
	*slowStore
	armed *atomic.Bool
}

func (s hangsWhenElected) StoreLogs(entries []*raft.Log) error {
	if entries[0].Type == raft.LogNoop && s.armed.CompareAndSwap(true, false) {
		s.writes.set(forever)
	}
	return s.slowStore.StoreLogs(entries)
}

// Raft starts with a commit index of 0, so any snapshot is ahead of it, as that of a Restore is.
func TestFirstLeaderAfterARestartOfAllGivesWayWhenItsDiskHangs(t *testing.T) {
	t.Parallel()
	for name, snapshots := range map[string]bool{"with no snapshot": false, "with a snapshot": true} {
		t.Run(name, func(t *testing.T) {
			var armed atomic.Bool
			inBubble(t, func(c *raftonce.Config) {
				c.LogStore = hangsWhenElected{c.LogStore.(*slowStore), &armed}
			}, func(t *testing.T, b *bubble) {
				leader, first, second := b.roles()
				applyMany(t, leader, 3, 1)
				time.Sleep(heartbeatTimeout)
				for _, n := range []*bubbleNode{first, second, leader} {
					if snapshots {
						must(t, n.Raft().Snapshot().Error())
					}
					must(t, n.Close())
				}
				armed.Store(true)
				for _, n := range b.nodes {
					b.start(n)
				}
				hung, first, second := b.roles()
				b.within(10*heartbeatTimeout, "another to take over from "+hung.id, func() bool {
					return first.Status().Leader != hung.id && first.Ready() == nil && second.Ready() == nil
				})
			})
		})
	}
}

// Raft looks at no lease while it reads the snapshot. The Restore is lost anyway, once the others have elected.
func TestLeaderThatIsCutOffWhileItDownloadsARestoreLetsItsClientsGo(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		old, first, second := b.roles()
		submit(t, client, "w", "1")
		download, source := io.Pipe()
		defer func() { _ = source.Close() }()
		go func() { _ = old.Raft().Restore(&raft.SnapshotMeta{Version: 1, Size: 1}, download, 0) }()
		time.Sleep(heartbeatTimeout / 2)
		walls.isolate(old, first, second)
		pending := accept(t, client, "x")
		wantClientsToLeave(t, b, old, pending)
		wantMention(t, old.Ready(), "no leader")
	})
}

func TestLeaderKeepsItsRestoreThroughABriefCut(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, first, second := b.roles()
		restored := beginSlowRestore(t, b, leader)
		must(t, errors.Join(first.Close(), second.Close()))
		time.Sleep(2 * heartbeatTimeout)
		b.start(first)
		must(t, <-restored)
	})
}
