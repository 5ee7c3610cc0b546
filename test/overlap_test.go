package test

import (
	"net"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/storage"
)

// cachedDisk has a node's segments. As on a real one, a write only reaches the cache, and it is the sync that waits.
type cachedDisk struct {
	files *harness.Files
	syncs delay
	fails atomic.Bool
}

func (d *cachedDisk) during(change harness.Change) error {
	if change != harness.Sync {
		return nil
	}
	if d.syncs.wait(); d.fails.Load() {
		return syscall.EIO
	}
	return nil
}

type segmentHooks struct {
	net.Listener
	disk *cachedDisk
}

func (segmentHooks) WrapTransport(below raft.Transport) raft.Transport { return below }
func (segmentHooks) Now() time.Time                                    { return time.Now() }
func (segmentHooks) Started(harness.Inside)                            {}
func (h segmentHooks) Stores(s *storage.Stores)                        { s.Segments = h.disk.files.Dir(h.disk.during) }

// onSegments is inBubble with each log in segments, so that a leader syncs while it replicates.
func onSegments(t *testing.T, configure func(*raftonce.Config), story func(*testing.T, *bubble, map[string]*cachedDisk)) {
	disks := map[string]*cachedDisk{}
	inBubble(t, func(c *raftonce.Config) {
		if disks[c.ID] == nil {
			disks[c.ID] = &cachedDisk{files: harness.NewFiles()}
		}
		if c.Listener = (segmentHooks{c.Listener, disks[c.ID]}); configure != nil {
			configure(c)
		}
	}, func(t *testing.T, b *bubble) {
		defer func() {
			for _, d := range disks {
				d.syncs.set(0)
			}
		}()
		must(t, b.dial().Close())   // a founder may wait for the first entry to name the format
		time.Sleep(2 * time.Second) // by when every log has moved
		story(t, b, disks)
	})
}

func TestNothingCommitsWhileTheLeadersSyncIsHeld(t *testing.T) {
	onSegments(t, nil, func(t *testing.T, b *bubble, disks map[string]*cachedDisk) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		leader, first, second := b.roles()
		time.Sleep(time.Second)
		synctest.Wait() // a tick of the log may fall on this instant, and the command would wait behind its sync
		disks[leader.id].syncs.set(forever)
		disks[second.id].syncs.set(forever) // so the entry is on one disk of three
		before := leader.Raft().LastIndex()
		pending := accept(t, client, "x")
		time.Sleep(2 * time.Second)
		if first.Raft().LastIndex() <= before {
			t.Fatal("the leader has not replicated while it syncs")
		}
		for _, n := range b.nodes {
			if commit := n.Raft().CommitIndex(); commit > before || len(n.service.all()) > 0 || isClosed(pending.Done()) {
				t.Fatalf("%s has committed entry %d, and a quorum's disks have %d", n.id, commit, before)
			}
		}
		disks[leader.id].syncs.set(0)
		wantReply(t, pending, "1")
	})
}

func TestDeposedLeaderAnswersForNoEntryBeforeItHasSyncedIt(t *testing.T) {
	onSegments(t, nil, func(t *testing.T, b *bubble, disks map[string]*cachedDisk) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		old, _, _ := b.roles()
		time.Sleep(time.Second)
		term := old.Raft().CurrentTerm()
		disks[old.id].syncs.set(forever)
		submit(t, client, "x", "1")
		time.Sleep(10 * time.Second)
		if now := old.Raft().CurrentTerm(); now != term || len(old.service.all()) > 0 {
			t.Errorf("with its log unsynced, it has gone from term %d to %d, and applied %q", term, now, old.service.all())
		}
	})
}

// keepBusy has commands arrive one by one, as from many users, until stop is called.
func keepBusy(t *testing.T, client *raftonce.Client, every time.Duration) (stop func()) {
	var stopped atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ; !stopped.Load(); time.Sleep(every) {
			_, _ = client.SubmitAsync(t.Context(), []byte("busy"))
		}
	}()
	return func() {
		stopped.Store(true)
		<-done
	}
}

func TestLeaderWhoseSyncHangsGivesWayAndSaysWhy(t *testing.T) {
	onSegments(t, nil, func(t *testing.T, b *bubble, disks map[string]*cachedDisk) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		for round := range 5 {
			hangAndGiveWay(t, b, client, "disk", func(n *bubbleNode) *delay { return &disks[n.id].syncs }, round+1)
		}
	})
}

func TestBusyLeaderWhoseSyncHangsGivesWayWithinItsStallTimeout(t *testing.T) {
	t.Parallel()
	for _, every := range []time.Duration{10 * time.Millisecond, 300 * time.Millisecond, time.Second, 2 * time.Second} {
		t.Run(every.String(), func(t *testing.T) {
			onSegments(t, nil, func(t *testing.T, b *bubble, disks map[string]*cachedDisk) {
				client, busy := b.dial(), b.dial()
				defer func() { _, _ = client.Close(), busy.Close() }()
				defer keepBusy(t, busy, every)()
				for round := range 5 { // so that each successor has hung before
					leader, _, _ := b.roles()
					disks[leader.id].syncs.set(forever)
					start, pending := time.Now(), accept(t, client, strconv.Itoa(round))
					b.within(10*time.Minute, "the ack", func() bool { return isClosed(pending.Done()) })
					if took := time.Since(start); took > 5*heartbeatTimeout {
						t.Errorf("round %d: the ack took %v", round, took)
					}
					disks[leader.id].syncs.set(0)
					b.within(10*time.Second, "all to be ready again", b.allReady)
				}
			})
		})
	}
}

func TestLeaderWhoseSyncFailsStopsAndIsReplaced(t *testing.T) {
	onSegments(t, nil, func(t *testing.T, b *bubble, disks map[string]*cachedDisk) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		leader, _, _ := b.roles()
		time.Sleep(time.Second)
		disks[leader.id].syncs.set(200 * time.Millisecond)
		disks[leader.id].fails.Store(true)
		pending := accept(t, client, "x")
		b.within(3*heartbeatTimeout, "the ack", func() bool { return isClosed(pending.Done()) })
		wantReply(t, pending, "1")
		if applied := leader.service.all(); len(applied) > 0 {
			t.Errorf("the node whose sync failed has applied %q", applied)
		}
		wantMention(t, leader.Ready(), syscall.EIO.Error())
	})
}

func TestOperatorMovesTheLeadFromANodeWhoseSyncHasHungForSeconds(t *testing.T) {
	onSegments(t, func(c *raftonce.Config) { c.StallTimeout = time.Minute }, func(t *testing.T, b *bubble, disks map[string]*cachedDisk) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		leader, late, _ := b.roles()
		// A follower is sent nothing more once its success is held. So the one that answers late takes more
		// entries in that request, and the other cannot win.
		disks[late.id].syncs.set(300 * time.Millisecond)
		_, err := leader.Apply(bounded(t), []byte("w"))
		must(t, err)
		disks[leader.id].syncs.set(forever)
		accept(t, client, "x")
		for range 50 {
			leader.Raft().Barrier(time.Millisecond)
			time.Sleep(100 * time.Millisecond)
		}
		disks[late.id].syncs.set(0)
		start := time.Now()
		_, err = b.tool().Transfer(bounded(t), "")
		if took := time.Since(start); err != nil || took > heartbeatTimeout/2 {
			t.Errorf("the transfer took %v, and ended with %v", took, err)
		}
	})
}

// A program may append past the committer, whose few entries in flight would otherwise end the writes.
func TestLeaderWhoseSyncHangsGivesWayThoughItsProgramGoesOnAskingForBarriers(t *testing.T) {
	onSegments(t, nil, func(t *testing.T, b *bubble, disks map[string]*cachedDisk) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		for round := range 12 {
			leader, _, _ := b.roles()
			disks[leader.id].syncs.set(forever)
			start, pending := time.Now(), accept(t, client, "x")
			for ; !isClosed(pending.Done()); time.Sleep(250 * time.Millisecond) {
				leader.Raft().Barrier(time.Millisecond)
			}
			if took := time.Since(start); took > 5*heartbeatTimeout {
				t.Errorf("round %d: the ack took %v", round, took)
			}
			disks[leader.id].syncs.set(0)
			b.within(10*time.Second, "all to be ready again", b.allReady)
		}
	})
}

func TestSyncsThatAreSlowOnEveryNodeCauseNoElection(t *testing.T) {
	onSegments(t, nil, func(t *testing.T, b *bubble, disks map[string]*cachedDisk) {
		leader, _, _ := b.roles()
		term := leader.Status().Term
		for _, d := range disks {
			d.syncs.set(300 * time.Millisecond)
		}
		for i := range 60 {
			_, err := leader.Apply(bounded(t), make([]byte, 20<<10))
			must(t, err)
			time.Sleep(time.Duration(i) * 20 * time.Millisecond)
		}
		if elections := leader.Status().Term - term; elections > 0 {
			t.Errorf("there were %d elections", elections)
		}
	})
}
