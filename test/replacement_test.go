package test

import (
	"context"
	"fmt"
	"net"
	"strings"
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

// lossyConn goes silent at the first large write while it loses those, as TCP does when the MTU is too small.
type lossyConn struct {
	net.Conn
	loses  func() bool
	silent atomic.Bool
}

func (c *lossyConn) Write(p []byte) (int, error) {
	if c.silent.Load() || len(p) > 1400 && c.loses() {
		c.silent.Store(true)
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestLeaderWhoseEntriesGetNowhereGivesWayToFollowersThatHaveRestartedSince(t *testing.T) {
	for _, story := range []string{"only that", "its service is held too"} {
		t.Run(story, func(t *testing.T) {
			var lossy atomic.Value // a node's ID
			inBubble(t, func(c *raftonce.Config) {
				connect, id := c.Dial, c.ID
				c.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
					conn, err := connect(ctx, addr)
					if err != nil {
						return nil, err
					}
					return &lossyConn{Conn: conn, loses: func() bool { return lossy.Load() == id }}, nil
				}
			}, func(_ *testing.T, b *bubble) {
				release := make(chan struct{})
				defer close(release)
				b.wantAckThoughBothFollowersRestart(strings.Repeat("x", 3000), func(leader *bubbleNode) {
					if lossy.Store(leader.id); story != "only that" {
						go func() { _ = leader.ReadStale(func() { <-release }) }()
						time.Sleep(200 * time.Millisecond)
					}
				})
			})
		})
	}
}

// slowMachineStory is how a leader's sync hangs while one follower's service is minutes behind. That
// follower answers late, so its last request tends to carry the most entries, and it has the longest log.
type slowMachineStory struct {
	newcomers []string
	hang      time.Duration
	burst     bool // what it has yet to apply is in few entries
	restart   bool // during the hang
}

func (s slowMachineStory) wantAck(t *testing.T, b *bubble, disks map[string]*cachedDisk, phase time.Duration) {
	for _, id := range s.newcomers {
		b.join(id)
	}
	time.Sleep(3 * time.Second) // by when their logs have moved
	leader, slow, _ := b.roles()
	client, busy := b.dial(), b.dial()
	defer func() { _, _ = client.Close(), busy.Close() }()
	disks[slow.id].syncs.set(100 * time.Millisecond)
	const apply = 200 * time.Millisecond
	slow.service.applies.set(apply)
	if s.burst {
		for range 599 {
			accept(t, busy, "burst")
		}
		wantReply(t, accept(t, busy, "burst"), "600")
	} else {
		phase += 8 * time.Second
	}
	stop := keepBusy(t, busy, 10*time.Millisecond)
	time.Sleep(phase)

	disks[leader.id].syncs.set(forever)
	defer time.AfterFunc(s.hang, func() { disks[leader.id].syncs.set(0) }).Stop()
	pending := accept(t, client, "x")
	time.Sleep(time.Second)
	if stop(); s.restart {
		slow.service.applies.set(0)
		must(t, slow.Close())
		b.start(slow)
		slow.service.applies.set(apply)
	}
	b.within(10*heartbeatTimeout, "the ack", func() bool { return isClosed(pending.Done()) })
	_, err := pending.Wait(t.Context())
	must(t, err)
}

func TestLeaderWhoseSyncHangsDoesNotGiveWayToASlowMachine(t *testing.T) {
	t.Parallel()
	five := []string{"n4", "n5"}
	for name, story := range map[string]slowMachineStory{
		"a brief stall among three": {hang: 4 * time.Second},
		"among five":                {newcomers: five, hang: time.Hour},
		"after a burst":             {newcomers: five, hang: time.Hour, burst: true},
		"after its restart":         {newcomers: five, hang: time.Hour, restart: true},
	} {
		for phase := time.Duration(0); phase < 100*time.Millisecond; phase += 26 * time.Millisecond {
			t.Run(fmt.Sprint(name, ", at ", phase), func(t *testing.T) {
				onSegments(t, nil, func(t *testing.T, b *bubble, disks map[string]*cachedDisk) { story.wantAck(t, b, disks, phase) })
			})
		}
	}
}

// keepServicesBusy commits a burst that takes each service five seconds, and then hangs the leader's sync.
func (b *bubble) keepServicesBusy(client *raftonce.Client, leader *bubbleNode, disk *cachedDisk) *raftonce.Pending {
	b.t.Helper()
	for _, n := range b.nodes {
		n.service.applies.set(50 * time.Millisecond)
	}
	for range 100 {
		accept(b.t, client, "burst")
	}
	time.Sleep(330 * time.Millisecond)
	synctest.Wait()
	disk.syncs.set(forever)
	leader.Raft().Barrier(0) // each follower gets this entry alone, so their logs end alike
	time.Sleep(20 * time.Millisecond)
	return accept(b.t, client, "x")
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
