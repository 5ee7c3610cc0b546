package transport_test

import (
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

func (c *cluster) attach(n *node) *raftonce.Node {
	attached, err := raftonce.Attach(n.Raft, n.machine, raftonce.AttachConfig{Logger: slog.New(slog.DiscardHandler)})
	check(c.t, err)
	c.t.Cleanup(func() { check(c.t, attached.Close()) })
	return attached
}

func (c *cluster) awaitNotReady(attached *raftonce.Node, reason string) {
	c.t.Helper()
	harness.WaitFor(c.t, "Ready to say: "+reason, func() bool {
		err := attached.Ready()
		return err != nil && strings.Contains(err.Error(), reason)
	})
}

func wantNeverCommitted(t *testing.T, refusal error) {
	t.Helper()
	if refusal == nil || !strings.Contains(refusal.Error(), "never committed") {
		t.Errorf("got the error %v", refusal)
	}
}

// beginRestore leaves a, cut off, with a Restore whose snapshot claims to be so many entries ahead.
func beginRestore(t *testing.T, ahead uint64) (c *cluster, restored <-chan error) {
	c = startCluster(t, options{})
	c.found()
	c.submit(c.a, 1, "one")
	taken := c.a.Snapshot()
	check(t, c.wait(taken))
	meta, content, err := taken.Open()
	check(t, err)
	defer func() { check(t, content.Close()) }()
	c.submit(c.a, 2, "two")
	c.catchUp(c.a, c.b, c.c)

	c.set(isolate(c.a.id))
	meta.Index += ahead
	before, result := c.a.LastIndex(), make(chan error, 1)
	go func() { result <- c.a.Restore(meta, content, patience) }()
	harness.WaitFor(t, "a to restore", func() bool { return c.a.LastIndex() > max(before, meta.Index)+1 })
	return c, result
}

// loseRestore has b go on without it.
func loseRestore(t *testing.T, ahead uint64) (c *cluster, restored <-chan error) {
	c, restored = beginRestore(t, ahead)
	c.elect(c.b)
	for i, cmd := range []string{"three", "four", "five"} {
		c.submit(c.b, uint64(i+3), cmd)
	}
	return c, restored
}

func TestARestoreThatNeverCommittedIsNotBuiltOnAndGivesWayToALaterSnapshot(t *testing.T) {
	c, restored := loseRestore(t, 0)
	c.set(dropNone)
	if harness.Receive(t, "Restore to return", restored) == nil {
		t.Fatal("the Restore has committed")
	}
	attached := c.attach(c.a)
	c.awaitNotReady(attached, "a Restore that never committed")
	c.awaitNotReady(attached, "a new ID")
	c.expectState(c.a, 1, "one")

	check(t, c.wait(c.b.Snapshot()))
	harness.WaitFor(t, "a to be ready", func() bool { return attached.Ready() == nil })
	c.expectState(c.a, 2, "one", "two", "three", "four", "five")
}

func TestARestoreThatOneLeaderLeftOutCanStillCommit(t *testing.T) {
	t.Run("that leader sends entries", func(t *testing.T) { commitRestoreLate(t, false) })
	t.Run("that leader sends an old snapshot", func(t *testing.T) { commitRestoreLate(t, true) })
}

// leaveRestoreOut has b win, with a snapshot from before the Restore if it cuts its log. Its entries reach only a.
func leaveRestoreOut(t *testing.T, cutsLog bool) (c *cluster, old shipment) {
	c, restored := beginRestore(t, 0)
	if cutsLog {
		taken := c.b.Snapshot()
		check(t, c.wait(taken))
		meta, content, err := taken.Open()
		check(t, err)
		old.content, err = io.ReadAll(content)
		check(t, errors.Join(err, content.Close()))
		old.request = raft.InstallSnapshotRequest{
			RPCHeader:       raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(c.b.id), Addr: []byte(c.b.LocalAddr())},
			SnapshotVersion: meta.Version, LastLogIndex: meta.Index, LastLogTerm: meta.Term, Size: meta.Size,
		}
	}
	var sent atomic.Int32
	c.set(func(from, to raft.ServerID, request any) bool {
		entries, appends := request.(*raft.AppendEntriesRequest)
		if _, installs := request.(*raft.InstallSnapshotRequest); from == c.b.id && to == c.a.id && (installs || (appends && len(entries.Entries) > 0)) {
			sent.Add(1)
		}
		return from == c.a.id || (appends && to == c.c.id)
	})
	c.elect(c.b)
	if harness.Receive(t, "Restore to return", restored) == nil {
		t.Fatal("the Restore has committed")
	}
	harness.WaitFor(t, "a to refuse b's entries", func() bool { return sent.Load() > 1 })
	old.request.Term = c.b.CurrentTerm()
	return c, old
}

func TestNodeLearnsThatItsRestoreIsLostThoughTheLeaderCommitsOnlyLater(t *testing.T) {
	c, _ := leaveRestoreOut(t, true)
	c.set(dropNone)
	c.submit(c.b, 3, "three")
	c.awaitNotReady(c.attach(c.a), "a Restore that never committed")
}

func commitRestoreLate(t *testing.T, cutsLog bool) {
	c, old := leaveRestoreOut(t, cutsLog)
	if cutsLog {
		wantNeverCommitted(t, c.b.resend(old, c.a))
	}
	c.set(isolate(c.b.id))
	attached := c.attach(c.a)
	if err := attached.Ready(); err != nil && strings.Contains(err.Error(), "never committed") {
		t.Errorf("it is given up too early: %v", err)
	}
	check(t, attached.Close()) // or its ticks could keep c from winning
	for _, leader := range []*node{c.a, c.c} {
		c.elect(leader)
		check(t, c.wait(leader.Barrier(patience)))
		c.catchUp(leader, c.a, c.c)
	}
	c.expectState(c.c, 1, "one")
}

// The store would go on taking the Restore for its newest, and raft's log would keep its hole.
func TestNoEarlierSnapshotIsPutOverARestoreThatNeverCommitted(t *testing.T) {
	c, _ := loseRestore(t, 1000)
	check(t, c.wait(c.b.Snapshot()))
	c.set(dropNone)
	snapshot := harness.Receive(t, "a snapshot", c.b.shipped)
	wantNeverCommitted(t, c.b.resend(snapshot, c.a))
	c.awaitNotReady(c.attach(c.a), "a Restore that never committed")
	c.expectState(c.a, 1, "one")
}

func TestAnAttachedFollowerIsNotReadyWhileItRestores(t *testing.T) {
	c := startCluster(t, options{})
	c.found()
	attached := c.attach(c.c)
	harness.WaitFor(t, "c to be ready", func() bool { return attached.Ready() == nil })
	c.set(isolate(c.c.id))
	c.submit(c.a, 1, "one")
	c.submit(c.a, 2, "two")
	check(t, c.wait(c.a.Snapshot()))

	func() {
		c.c.service.restoring.Lock()
		defer c.c.service.restoring.Unlock()
		c.set(dropNone)
		c.awaitNotReady(attached, "restores a snapshot")
	}()
	harness.WaitFor(t, "c to be ready again", func() bool { return attached.Ready() == nil })
	c.expectState(c.c, 1, "one", "two")
}
