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
	var lossy atomic.Pointer[bubbleNode]
	inBubble(t, func(c *raftonce.Config) {
		connect, id := c.Dial, c.ID
		c.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := connect(ctx, addr)
			if err != nil {
				return nil, err
			}
			return &lossyConn{Conn: conn, loses: func() bool { n := lossy.Load(); return n != nil && n.id == id }}, nil
		}
	}, func(_ *testing.T, b *bubble) {
		b.wantAckThoughBothFollowersRestart(strings.Repeat("x", 3000), lossy.Store)
	})
}

// wantAckBesideASlowMachine hangs the leader's sync under load, while one follower's service is minutes behind.
// That follower answers late, so its last request tends to carry the most entries, and it has the longest log.
func (b *bubble) wantAckBesideASlowMachine(disks map[string]*cachedDisk, phase, hang time.Duration) {
	b.t.Helper()
	leader, slow, _ := b.roles()
	client, busy := b.dial(), b.dial()
	defer func() { _, _ = client.Close(), busy.Close() }()
	disks[slow.id].syncs.set(100 * time.Millisecond)
	slow.service.applies.set(200 * time.Millisecond)
	defer slow.service.applies.set(0)
	stop := keepBusy(b.t, busy, 10*time.Millisecond)
	time.Sleep(8*time.Second + phase)

	disks[leader.id].syncs.set(forever)
	defer time.AfterFunc(hang, func() { disks[leader.id].syncs.set(0) }).Stop()
	pending := accept(b.t, client, "x")
	time.Sleep(time.Second)
	stop()
	b.within(10*heartbeatTimeout, "the ack", func() bool { return isClosed(pending.Done()) })
	_, err := pending.Wait(b.t.Context())
	must(b.t, err)
}

func TestLeaderWhoseSyncHangsDoesNotGiveWayToASlowMachine(t *testing.T) {
	t.Parallel()
	for i := range 4 {
		phase := time.Duration(i) * 26 * time.Millisecond
		t.Run(fmt.Sprint("it picks another of five, at ", phase), func(t *testing.T) {
			onSegments(t, nil, func(_ *testing.T, b *bubble, disks map[string]*cachedDisk) {
				b.join("n4")
				b.join("n5")
				time.Sleep(3 * time.Second) // by when their logs have moved
				b.wantAckBesideASlowMachine(disks, phase, time.Hour)
			})
		})
		t.Run(fmt.Sprint("it outlasts a brief stall, at ", phase), func(t *testing.T) {
			onSegments(t, nil, func(_ *testing.T, b *bubble, disks map[string]*cachedDisk) {
				b.wantAckBesideASlowMachine(disks, phase, 4*time.Second)
			})
		})
	}
}
