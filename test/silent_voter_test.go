package test

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
)

// silentVoter is a follower whose machine is off, so that a leader's survey waits for it.
type silentVoter struct{ addr atomic.Value }

func (s *silentVoter) configure(c *raftonce.Config) {
	connect := c.Dial
	c.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
		if s.addr.Load() == addr {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return connect(ctx, addr)
	}
}

// among adds the newcomers, silences one of the founders, and returns the other two.
func (s *silentVoter) among(b *bubble, newcomers ...string) (leader, follower *bubbleNode) {
	b.t.Helper()
	for _, id := range newcomers {
		b.join(id)
	}
	time.Sleep(3 * time.Second) // by when their logs have moved
	leader, follower, down := b.roles()
	s.addr.Store(down.Addr())
	must(b.t, down.Close())
	return leader, follower
}

func TestLeaderWhoseSyncHangsGivesWayInTimeThoughOneVoterIsSilentAndTheRestAreBusy(t *testing.T) {
	var silent silentVoter
	onSegments(t, silent.configure, func(_ *testing.T, b *bubble, disks map[string]*cachedDisk) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		leader, follower := silent.among(b, "n4", "n5")
		term := leader.Status().Term
		b.keepServicesBusy(client, leader, disks[leader.id])
		b.within(4*heartbeatTimeout, "an election", func() bool { return follower.Status().Term > term })
	})
}

// The program's barriers commit while the service hangs, so the answers to a survey are soon behind the leader's log.
func TestLeaderWhoseServiceHangsGivesWayThoughOneVoterIsSilentAndItsLogGrows(t *testing.T) {
	t.Parallel()
	for _, newcomers := range [][]string{nil, {"n4", "n5"}} {
		t.Run(fmt.Sprint(3+len(newcomers), " voters"), func(t *testing.T) {
			var silent silentVoter
			inBubble(t, silent.configure, func(t *testing.T, b *bubble) {
				client := b.dial()
				defer func() { _ = client.Close() }()
				leader, _ := silent.among(b, newcomers...)
				leader.service.applies.set(forever)
				pending := accept(t, client, "x")
				for start := time.Now(); !isClosed(pending.Done()); time.Sleep(107 * time.Millisecond) {
					if time.Since(start) > 5*heartbeatTimeout {
						t.Fatal("no ack within the stall timeout")
					}
					leader.Raft().Barrier(time.Millisecond)
				}
				wantReply(t, pending, "1")
			})
		})
	}
}

func TestStuckLeaderThatIsReplacedWhileItWaitsForASilentVoterLeavesItsSuccessorAlone(t *testing.T) {
	t.Parallel()
	for at := 2900 * time.Millisecond; at < 3200*time.Millisecond; at += 100 * time.Millisecond {
		t.Run(at.String(), func(t *testing.T) {
			var silent silentVoter
			inBubble(t, silent.configure, func(t *testing.T, b *bubble) {
				client := b.dial()
				defer func() { _ = client.Close() }()
				leader, _ := silent.among(b, "n4", "n5")
				leader.service.applies.set(forever)
				accept(t, client, "x")
				time.Sleep(at)
				chosen := b.nodes["n5"]
				must(t, leader.Raft().LeadershipTransferToServer(serverOf(chosen)).Error())
				time.Sleep(3 * time.Second)
				if chosen.rank() == 0 {
					t.Errorf("the lead went to %s, and on to %s", chosen.id, chosen.Status().Leader)
				}
			})
		})
	}
}

func TestLeaderThatMovesAgainWhileItWaitsForASilentVoterStays(t *testing.T) {
	var silent silentVoter
	inBubble(t, silent.configure, func(t *testing.T, b *bubble) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		leader, follower := silent.among(b)
		term := leader.Status().Term
		leader.service.applies.set(3170 * time.Millisecond) // it begins to ask the voters by 3.1 s, and waits 250 ms
		submit(t, client, "x", "1")
		time.Sleep(2 * time.Second)
		if now := follower.Status(); now.Term != term {
			t.Errorf("%s leads in term %d", now.Leader, now.Term)
		}
	})
}
