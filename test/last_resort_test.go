package test

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce"
)

// wantAckThoughBothFollowersRestart hangs the leader over a command. A follower that restarts then
// applies nothing until it hears what is committed, and the calls that would tell it are held up.
func (b *bubble) wantAckThoughBothFollowersRestart(command string, hang func(leader *bubbleNode)) {
	b.t.Helper()
	client := b.dial()
	defer func() { _ = client.Close() }()
	leader, first, second := b.roles()
	const earlier = 20
	applyMany(b.t, leader, earlier, 1)
	synctest.Wait()
	hang(leader)
	pending := accept(b.t, client, command)
	for _, n := range []*bubbleNode{first, second} {
		time.Sleep(300 * time.Millisecond)
		must(b.t, n.Close())
		b.start(n)
	}
	b.within(10*heartbeatTimeout, "the ack", func() bool { return isClosed(pending.Done()) })
	wantReply(b.t, pending, fmt.Sprint(earlier+1))
}

func TestLeaderWhoseSyncHangsGivesWayToFollowersThatHaveRestartedSince(t *testing.T) {
	onSegments(t, nil, func(_ *testing.T, b *bubble, disks map[string]*cachedDisk) {
		b.wantAckThoughBothFollowersRestart("x", func(leader *bubbleNode) { disks[leader.id].syncs.set(forever) })
	})
}

func TestLeaderWhoseSyncHangsPrefersABusyVoterToOneThatHasRestarted(t *testing.T) {
	onSegments(t, nil, func(t *testing.T, b *bubble, disks map[string]*cachedDisk) {
		leader, restarted, busy := b.roles()
		client := b.dial()
		defer func() { _ = client.Close() }()
		applyMany(t, leader, 20, 1)
		time.Sleep(time.Second)
		must(t, restarted.Raft().Snapshot().Error())
		applyMany(t, leader, 1, 1)
		time.Sleep(time.Second)

		pending := b.keepServicesBusy(client, leader, disks[leader.id])
		time.Sleep(time.Second)
		restarted.service.applies.set(0)
		must(t, restarted.Close())
		b.start(restarted)
		b.within(10*heartbeatTimeout, "the ack", func() bool { return isClosed(pending.Done()) })
		wantReply(t, pending, "122")
		if busy.rank() == 0 {
			t.Errorf("%s leads", busy.Status().Leader)
		}
	})
}

// manyCommands take a minute to replay.
const manyCommands = 1200

func (b *bubble) wantAckThoughOneRestartsToReplay(n *bubbleNode, pending *raftonce.Pending) {
	b.t.Helper()
	time.Sleep(time.Second)
	must(b.t, n.Close())
	b.start(n)
	n.service.applies.set(time.Minute / manyCommands)
	b.within(10*heartbeatTimeout, "the ack", func() bool { return isClosed(pending.Done()) })
	_, err := pending.Wait(b.t.Context())
	must(b.t, err)
}

func TestLeaderWhoseSyncHangsWaitsForAVoterThatHasNearlyCaughtUp(t *testing.T) {
	onSegments(t, nil, func(t *testing.T, b *bubble, disks map[string]*cachedDisk) {
		leader, restarted, busy := b.roles()
		client := b.dial()
		defer func() { _ = client.Close() }()
		applyMany(t, leader, manyCommands, 1)
		time.Sleep(time.Second)
		busy.service.applies.set(50 * time.Millisecond)
		applyMany(t, leader, 80, 1)
		time.Sleep(230 * time.Millisecond)
		b.wantAckThoughOneRestartsToReplay(restarted, b.hangSync(client, leader, disks[leader.id]))
	})
}

// Among the first three answers, only the restarted voter could win.
func TestLeaderWhoseSyncHangsWaitsForTheAnswerOfAVoterThatIsFar(t *testing.T) {
	var far atomic.Value // an address
	onSegments(t, func(c *raftonce.Config) {
		connect := c.Dial
		c.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			if far.Load() == addr {
				select {
				case <-time.After(400 * time.Millisecond):
				case <-ctx.Done():
				}
			}
			return connect(ctx, addr)
		}
	}, func(t *testing.T, b *bubble, disks map[string]*cachedDisk) {
		b.join("n4")
		distant := b.join("n5")
		time.Sleep(3 * time.Second) // by when their logs have moved
		leader, restarted, _ := b.roles()
		client := b.dial()
		defer func() { _ = client.Close() }()
		applyMany(t, leader, manyCommands, 1)
		time.Sleep(time.Second)
		far.Store(distant.Addr())
		b.wantAckThoughOneRestartsToReplay(restarted, b.hangSyncWithLongestLogAt(restarted, client, leader, disks))
	})
}
