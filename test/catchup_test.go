package test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

func applyMany(t *testing.T, leader *bubbleNode, n, size int) {
	t.Helper()
	for range n {
		_, err := leader.Apply(bounded(t), make([]byte, size))
		must(t, err)
	}
}

func TestFollowerCatchesUpOverANarrowLinkAndIsNotReadyUntilThen(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		commands int
		rate     int64
	}{
		"many entries, at 20 Mbit/s":        {40, 2500 << 10},
		"entries that each take 40 seconds": {3, 25 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, nil, func(t *testing.T, b *bubble) {
				leader, behind, other := b.roles()
				must(t, behind.Close())
				applyMany(t, leader, c.commands, 1<<20)
				time.Sleep(time.Second)
				behind.rate.Store(c.rate)
				b.start(behind)
				time.Sleep(time.Second)
				must(t, other.Close())

				needed := time.Duration(int64(c.commands)<<20/c.rate) * time.Second
				b.within(needed*5/4, "the follower to catch up", func() bool {
					ready, has := behind.Ready() == nil, len(behind.service.all())
					if ready && has < c.commands {
						t.Fatalf("it is ready with %d commands of %d", has, c.commands)
					}
					return ready
				})
				applyMany(t, leader, 1, 1)
			})
		})
	}
}

func TestFollowerIsCaughtUpAtOnceAfterALongOutage(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, away, _ := b.roles()
		for i := range 3 { // or it might come back just as raft's pause ends
			must(t, away.Close())
			applyMany(t, leader, 1, 1)
			time.Sleep(7*time.Minute + time.Duration(i)*15*time.Second)
			b.start(away)
			b.within(time.Second, "it to catch up", func() bool { return len(away.service.all()) == i+1 })
		}
	})
}

func TestFollowerIsReadyAfterASilenceOnlyWithWhatItMissed(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, deaf, _ := b.roles()
		deaf.silence.set(forever)
		deaf.service.applies.set(500 * time.Millisecond)
		applyMany(t, leader, 4, 1)
		time.Sleep(time.Minute)
		deaf.silence.set(0)
		b.within(time.Minute, "it to be ready", func() bool { return deaf.Ready() == nil })
		if has := len(deaf.service.all()); has < 4 {
			t.Errorf("it is ready with %d of the 4 commands of a minute ago", has)
		}
	})
}

// beginSlowRestore has raft take the leader back from 4 commands to 3, in 10 seconds.
func beginSlowRestore(t *testing.T, b *bubble, leader *bubbleNode) (result <-chan error) {
	meta, state := earlierState(t, leader)
	leader.service.restores.set(10 * time.Second)
	restored := make(chan error, 1)
	go func() { restored <- leader.Raft().Restore(meta, state, 0) }()
	b.within(time.Second, "the Restore to begin", func() bool { return leader.service.restored.Load() == 1 })
	return restored
}

func TestLeaderThatRestoresSlowlySendsEachFollowerThatSnapshotOnce(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		must(t, <-beginSlowRestore(t, b, leader))
		b.within(time.Minute, "all to be ready", b.allReady)
		if sent := strings.Count(leader.log.String(), "installing snapshot on"); sent != 2 {
			t.Errorf("it has sent %d snapshots to 2 followers", sent)
		}
	})
}

// restoreUnderLoad brings back a follower that needs a snapshot, while the leader
// goes through SnapshotBytes every two seconds.
func restoreUnderLoad(t *testing.T, b *bubble, restore time.Duration) (leader, slow *bubbleNode, stop func()) {
	leader, slow, _ = b.roles()
	must(t, slow.Close())
	ctx, cancel := context.WithCancel(t.Context())
	var load sync.WaitGroup
	load.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			_, _ = leader.Apply(ctx, make([]byte, 1<<10))
		}
	})
	time.Sleep(10 * time.Second)
	b.start(slow)
	slow.service.restores.set(restore)
	return leader, slow, func() {
		cancel()
		load.Wait()
	}
}

const smallLog = 200 << 10

func TestTransfersToAFollowerThatIsDownLeaveTheLeaderAbleToAppend(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, down, _ := b.roles()
		term := leader.Status().Term
		must(t, down.Close())
		applyMany(t, leader, 1, 1)
		for range 2 {
			if leader.Raft().LeadershipTransferToServer(raft.ServerID(down.id), raft.ServerAddress(b.peers[down.id])).Error() == nil {
				t.Fatal("the transfer has succeeded")
			}
			time.Sleep(time.Second)
		}
		client := b.dial()
		defer func() { _ = client.Close() }()
		if submit(t, client, "x", "2"); leader.Status().Term != term {
			t.Error("it has given up the lead, with the transfer still in progress")
		}
	})
}

func TestLeaderHoldsItsLogBackForAFollowerThatRestoresSlowly(t *testing.T) {
	t.Parallel()
	for name, configure := range map[string]func(*raftonce.Config){
		"cut by bytes": func(c *raftonce.Config) { c.SnapshotBytes = smallLog },
		"cut by raft's counts": func(c *raftonce.Config) {
			c.TuneRaft = func(c *raft.Config) { c.SnapshotThreshold, c.TrailingLogs, c.SnapshotInterval = 100, 50, time.Second }
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, configure, func(t *testing.T, b *bubble) {
				leader, slow, stop := restoreUnderLoad(t, b, 11*time.Second)
				defer stop()
				b.within(time.Second, "the restore to begin", func() bool { return slow.service.restored.Load() == 1 })
				for range 10 {
					wantMention(t, slow.Ready(), "catching up")
					time.Sleep(time.Second)
				}
				b.within(20*time.Second, "it to be ready", func() bool { return slow.Ready() == nil })
				if lag, restores := leader.Status().Applied-slow.Status().Applied, slow.service.restored.Load(); lag > 20 || restores > 2 {
					t.Errorf("it is %d entries behind, after %d restores", lag, restores)
				}
			})
		})
	}
}

func TestLogIsHeldBackOnlySoFar(t *testing.T) {
	inBubble(t, func(c *raftonce.Config) { c.SnapshotBytes = smallLog }, func(t *testing.T, b *bubble) {
		leader, _, stop := restoreUnderLoad(t, b, forever)
		defer stop()
		most := uint64(0)
		for range 60 {
			time.Sleep(time.Second)
			first, err := leader.disk.FirstIndex()
			must(t, err)
			most = max(most, leader.Raft().LastIndex()-first)
		}
		if kept := most << 10; kept < 4*smallLog || kept > 10*smallLog {
			t.Errorf("the log grew to %d bytes; want about eight times %d", kept, smallLog)
		}
	})
}

func TestSnapshotBytesAloneSaysWhenASnapshotIsDue(t *testing.T) {
	inBubble(t, func(c *raftonce.Config) { c.SnapshotBytes = 1 << 30 }, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		applyMany(t, leader, 9000, 1)
		time.Sleep(time.Minute)
		if size := leader.Status().SnapshotBytes; size != 0 {
			t.Errorf("it has taken a snapshot of %d bytes", size)
		}
	})
}
