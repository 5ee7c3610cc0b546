package transport_test

import (
	"bytes"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/harness"
)

// deposeByHeartbeat has a learn of its successor from a heartbeat, and then
// gives it a command. It returns what a said to that, once all have caught up.
func deposeByHeartbeat(c *cluster) error {
	c.found()
	c.set(isolate(c.a.id))
	c.elect(c.b)

	heartbeat := &raft.AppendEntriesRequest{RPCHeader: c.b.header(), Term: c.b.CurrentTerm()}
	check(c.t, c.b.NetworkTransport.AppendEntries(c.a.id, c.a.LocalAddr(), heartbeat, new(raft.AppendEntriesResponse)))
	err := c.wait(c.a.Apply(entry(c.command(1, "deposed")), patience))

	c.set(dropNone)
	c.submit(c.b, 1, "elected")
	c.catchUp(c.b, c.a, c.c)
	return err
}

func TestALeaderDeposedByAHeartbeatAppliesNothingAlone(t *testing.T) {
	c := startCluster(t, options{})
	if err := deposeByHeartbeat(c); !errors.Is(err, raft.ErrNotLeader) {
		t.Errorf("the deposed leader answered %v", err)
	}
	for _, n := range c.nodes() {
		c.expectState(n, 0, "elected")
	}
}

// This is the control for the test above. If a later hashicorp/raft fails it,
// the fast path may have become safe.
func TestWithoutTheGuardALeaderDeposedByAHeartbeatDiverges(t *testing.T) {
	c := startCluster(t, options{unguarded: true})
	if err := deposeByHeartbeat(c); !errors.Is(err, raft.ErrLeadershipLost) {
		t.Errorf("the deposed leader answered %v", err)
	}
	c.expectState(c.a, 0, "deposed")
	c.expectState(c.b, 0, "elected")
}

// shipSnapshot has a compact a command that c never got, so that it must send c
// a snapshot. It returns that, and the command's reply. Entries still do not
// reach c afterwards.
func shipSnapshot(c *cluster) (shipment, []byte) {
	c.set(func(_, to raft.ServerID, request any) bool {
		_, entries := request.(*raft.AppendEntriesRequest)
		return entries && to == c.c.id
	})
	reply := c.submit(c.a, 1, "one")
	c.catchUp(c.a, c.b)
	check(c.t, c.wait(c.a.Snapshot()))
	return harness.Receive(c.t, "the leader to send a snapshot", c.a.shipped), reply
}

func awaitInstall(c *cluster, s shipment) {
	harness.WaitFor(c.t, "the snapshot to be installed", func() bool { return c.c.AppliedIndex() >= s.request.LastLogIndex })
}

// expectFollowerGoesOn checks that c installed one snapshot, keeps up, and can
// lead and answer a retry of the command that it knows only from that snapshot.
func expectFollowerGoesOn(c *cluster, leader *node, firstReply []byte) {
	c.t.Helper()
	c.set(dropNone)
	c.submit(leader, 2, "two")
	c.submit(leader, 3, "three")
	c.catchUp(leader, c.nodes()...)
	c.expectState(c.c, 1, "one", "two", "three")

	c.elect(c.c)
	if got := c.submit(c.c, 1, "one"); !bytes.Equal(got, firstReply) {
		c.t.Errorf("the retry got %q; want %q", got, firstReply)
	}
	c.catchUp(c.c, c.nodes()...)
	for _, n := range c.nodes() {
		if got, _ := n.service.state(); strings.Join(got, " ") != "one two three" {
			c.t.Errorf("%s has %q", n.id, got)
		}
	}
}

func TestASnapshotSentAgainDuringItsInstallIsInstalledOnce(t *testing.T) {
	c := startCluster(t, options{})
	c.found()
	c.c.service.restoring.Lock()
	finishInstall := sync.OnceFunc(c.c.service.restoring.Unlock)
	defer finishInstall()
	snapshot, reply := shipSnapshot(c)
	harness.WaitFor(t, "the install to start", func() bool { _, restores := c.c.service.state(); return restores == 1 })

	answered := make(chan error, 1)
	go func() { answered <- c.a.resend(snapshot, c.c) }()
	harness.WaitFor(t, "the guard to have the copy", func() bool { return c.c.snapshots.Load() == 2 })
	finishInstall()
	check(t, harness.Receive(t, "the answer to the copy", answered))
	c.expectState(c.c, 1, "one")
	expectFollowerGoesOn(c, c.a, reply)
}

func TestASnapshotSentAgainRightAfterItsInstallIsInstalledOnce(t *testing.T) {
	c := startCluster(t, options{})
	c.found()
	snapshot, reply := shipSnapshot(c)
	awaitInstall(c, snapshot)

	// More than the sockets hold, so the sender is stuck unless all of it is read.
	snapshot.content = make([]byte, 16<<20)
	snapshot.request.Size = int64(len(snapshot.content))
	check(t, c.a.resend(snapshot, c.c))
	c.expectState(c.c, 1, "one")
	expectFollowerGoesOn(c, c.a, reply)
}

// passSnapshot takes c beyond a snapshot that it has installed.
func passSnapshot(c *cluster) (shipment, []byte) {
	c.found()
	snapshot, reply := shipSnapshot(c)
	awaitInstall(c, snapshot)
	c.set(dropNone)
	c.submit(c.a, 2, "two")
	c.catchUp(c.a, c.b, c.c)
	return snapshot, reply
}

func TestASnapshotSentAgainAfterMoreWasCompactedTakesNothingBack(t *testing.T) {
	c := startCluster(t, options{})
	snapshot, reply := passSnapshot(c)
	check(t, c.wait(c.c.Snapshot()))

	check(t, c.a.resend(snapshot, c.c))
	c.expectState(c.c, 1, "one", "two")
	expectFollowerGoesOn(c, c.a, reply)
}

func TestANewLeadersSnapshotThatIsBehindRaisesOnlyTheTerm(t *testing.T) {
	c := startCluster(t, options{})
	old, reply := passSnapshot(c)
	c.set(isolate(c.c.id))
	c.elect(c.b)

	newer := old
	newer.request.RPCHeader, newer.request.Term = c.b.header(), c.b.CurrentTerm()
	check(t, c.b.resend(newer, c.c))
	if _, leader := c.c.LeaderWithID(); leader != c.b.id || c.c.CurrentTerm() != c.b.CurrentTerm() {
		t.Errorf("c follows %q in term %d; want b in term %d", leader, c.c.CurrentTerm(), c.b.CurrentTerm())
	}
	// Success would let the deposed leader count c as its follower.
	if err := c.a.resend(old, c.c); !errors.Is(err, errOldTerm) {
		t.Errorf("the deposed leader's copy got %v", err)
	}
	c.expectState(c.c, 1, "one", "two")
	expectFollowerGoesOn(c, c.b, reply)
}

func TestASnapshotWaitsUntilTheGuardKnowsItsRaft(t *testing.T) {
	c := startCluster(t, options{unwatched: true})
	c.found()
	snapshot, reply := shipSnapshot(c)
	if err := c.a.resend(snapshot, c.c); err == nil || !strings.Contains(err.Error(), "Guard.Watch") {
		t.Errorf("got %v", err)
	}
	c.expectState(c.c, 0)

	c.c.guard.Watch(c.c.Raft)
	awaitInstall(c, snapshot)
	expectFollowerGoesOn(c, c.a, reply)
}

func TestACutOffNodeAsksBeforeItRaisesItsTerm(t *testing.T) {
	var preVotes, votes atomic.Int32
	c := startCluster(t, options{
		tune: func(config *raft.Config) {
			if config.LocalID == "a" {
				config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = 50*time.Millisecond, 50*time.Millisecond, 50*time.Millisecond
			}
		},
		drop: func(_, _ raft.ServerID, request any) bool {
			switch request.(type) {
			case *raft.RequestPreVoteRequest:
				preVotes.Add(1)
			case *raft.RequestVoteRequest:
				votes.Add(1)
			}
			return true
		},
	})
	harness.WaitFor(t, "a to stand three times", func() bool { return preVotes.Load()+votes.Load() >= 6 })
	if votes.Load() > 0 || c.a.CurrentTerm() != c.b.CurrentTerm() {
		t.Fatalf("a asked for %d votes, and is in term %d; b is in %d", votes.Load(), c.a.CurrentTerm(), c.b.CurrentTerm())
	}
	term := c.a.CurrentTerm()
	c.set(dropNone)
	harness.WaitFor(t, "a to win a pre-vote", func() bool { return c.a.CurrentTerm() > term })
}
