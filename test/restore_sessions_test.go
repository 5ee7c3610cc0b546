package test

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// restoreWithAnEntryInFlight has nothing fail. The leader's service takes four seconds, and a follower's write 50 ms.
func restoreWithAnEntryInFlight(t *testing.T, b *bubble, meta *raft.SnapshotMeta, state io.Reader) {
	t.Helper()
	leader, first, second := b.roles()
	first.disk.writes.set(time.Millisecond)
	second.disk.writes.set(time.Millisecond)
	leader.service.restores.set(4 * time.Second)
	go func() { _, _ = leader.Apply(t.Context(), []byte("x")) }()
	time.Sleep(time.Millisecond)
	must(t, leader.Raft().Restore(meta, state, 0))
	time.Sleep(3 * heartbeatTimeout)
}

// The entry waits for as long as the Restore takes, which must not count as a stall even once that has committed.
func TestSoundLeaderKeepsItsPlaceAfterASlowRestoreUnderLoad(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		for round := range 20 {
			meta, state := earlierState(t, leader)
			restoreWithAnEntryInFlight(t, b, meta, state)
			if strings.Contains(leader.log.String(), "giving way") {
				t.Fatalf("it has given way after Restore %d", round+1)
			}
		}
	})
}

// echoes has the command "to:N:text" send that text to the session with the epoch N.
func echoes(c *raftonce.Config) {
	c.Service.(*slowList).then = func(c *raftonce.Context, cmd string) ([]byte, error) {
		if parts := strings.Split(cmd, ":"); len(parts) == 3 {
			epoch, _ := strconv.ParseUint(parts[1], 10, 64)
			c.Send(raftonce.SessionID(epoch), []byte(parts[2]))
		}
		return nil, nil
	}
}

// wantSubscriberToBeTold has a subscriber take one event that the restore undoes. Two more are sent after it.
func wantSubscriberToBeTold(t *testing.T, b *bubble, restore func(*raft.SnapshotMeta, io.Reader)) {
	t.Helper()
	client := b.dial()
	defer func() { _ = client.Close() }()
	subscription, err := client.Subscribe(bounded(t))
	must(t, err)
	to := "to:" + strconv.FormatUint(uint64(client.Session()), 10) + ":"
	send := func(event string) {
		leader, _, _ := b.roles()
		_, err := leader.Apply(bounded(t), []byte(to+event))
		must(t, err)
	}
	leader, _, _ := b.roles()
	meta, state := earlierState(t, leader)
	send("undone")
	<-subscription.Events()
	time.Sleep(heartbeatTimeout / 2) // between two ticks of the log

	restore(meta, state)
	send("first")
	send("second")
	select {
	case event, open := <-subscription.Events():
		if open {
			t.Errorf("the session has outlived the Restore; of the events \"first\" and \"second\", it gets %q next", event)
		} else if !errors.Is(subscription.Err(), raftonce.ErrRestored) {
			t.Errorf("the subscription has ended with %v", subscription.Err())
		}
	case <-time.After(time.Minute):
		t.Error("the session has outlived the Restore, and gets no events")
	}
}

func TestRestoreThatSucceedsUnderLoadEndsEverySession(t *testing.T) {
	inBubble(t, echoes, func(t *testing.T, b *bubble) {
		wantSubscriberToBeTold(t, b, func(meta *raft.SnapshotMeta, state io.Reader) { restoreWithAnEntryInFlight(t, b, meta, state) })
	})
}

// restoresThatOutlastTheLead each take effect on all nodes, under the next leader.
var restoresThatOutlastTheLead = map[string]func(*testing.T, *bubble, *raft.SnapshotMeta, io.Reader){
	"the leader gives way": func(t *testing.T, b *bubble, meta *raft.SnapshotMeta, state io.Reader) {
		old, first, _ := b.roles()
		old.disk.writes.set(forever)
		go func() { _ = old.Raft().Restore(meta, state, 0) }()
		b.within(10*heartbeatTimeout, "another to take over", func() bool { return first.Status().Leader != old.id && first.Ready() == nil })
		old.disk.writes.set(0)
		b.within(time.Minute, "all to be ready", b.allReady)
	},
	"the followers take two seconds": func(t *testing.T, b *bubble, meta *raft.SnapshotMeta, state io.Reader) {
		leader, first, second := b.roles()
		first.service.restores.set(2 * time.Second)
		second.service.restores.set(2 * time.Second)
		_ = leader.Raft().Restore(meta, state, 0) // its lease runs out
		time.Sleep(10 * heartbeatTimeout)
		b.within(time.Minute, "all to be ready", b.allReady)
	},
}

func TestRestoreThatOutlastsTheLeadEndsEverySession(t *testing.T) {
	t.Parallel()
	for name, restore := range restoresThatOutlastTheLead {
		t.Run(name, func(t *testing.T) {
			inBubble(t, echoes, func(t *testing.T, b *bubble) {
				wantSubscriberToBeTold(t, b, func(meta *raft.SnapshotMeta, state io.Reader) { restore(t, b, meta, state) })
			})
		})
	}
}

// Its session is younger than the snapshot, and another client comes first, which must not be given its epoch.
func TestClientWhoseAckARestoreHasUndoneIsToldThoughTheLeadHasMoved(t *testing.T) {
	t.Parallel()
	for name, restore := range restoresThatOutlastTheLead {
		t.Run(name, func(t *testing.T) {
			inBubble(t, nil, func(t *testing.T, b *bubble) {
				leader, _, _ := b.roles()
				meta, state := earlierState(t, leader)
				var away delay
				client, err := raftonce.Dial(bounded(t), raftonce.ClientConfig{
					Addrs: []string{b.peers["n1"], b.peers["n2"], b.peers["n3"]}, Reopen: true, Logger: quiet,
					Dial: func(ctx context.Context, addr string) (net.Conn, error) {
						away.wait()
						return b.connect(ctx, addr)
					},
				})
				must(t, err)
				defer func() { _ = client.Close() }()
				submit(t, client, "undone", "5")
				time.Sleep(heartbeatTimeout / 2) // between two ticks of the log

				away.set(forever) // so that the other is the first to come
				defer away.set(0)
				restore(t, b, meta, state)
				other := b.dial()
				defer func() { _ = other.Close() }()
				submit(t, other, "y", "4")
				away.set(0)
				time.Sleep(10 * heartbeatTimeout)
				if reply, err := client.Submit(bounded(t), []byte("next")); !errors.Is(err, raftonce.ErrRestored) {
					t.Errorf("its acked command is gone, and the next gets the reply %q and the error %v", reply, err)
				}
			})
		})
	}
}

// Each follower has seen its state go back, and must know that the log has said so since.
func TestSessionFromAfterARestoreOutlivesEachChangeOfLeader(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, first, second := b.roles()
		meta, state := earlierState(t, leader)
		time.Sleep(heartbeatTimeout)
		must(t, leader.Raft().Restore(meta, state, 0))
		client := b.dial()
		defer func() { _ = client.Close() }()
		for i, next := range []*bubbleNode{first, second, leader} {
			b.within(time.Minute, "all to be ready", b.allReady)
			_, err := b.toolAt(next).Transfer(bounded(t), next.id)
			must(t, err)
			submit(t, client, "x", strconv.Itoa(4+i))
		}
	})
}
