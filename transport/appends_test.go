package transport_test

import (
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/harness"
)

// A new leader sends such a request if it looked at its log before its first
// entry was stored, and at the commit index after.
func TestAFollowerCommitsNoFurtherThanARequestVouchesFor(t *testing.T) {
	c := startCluster(t, options{})
	c.found()
	common, term := c.a.LastIndex(), c.a.CurrentTerm()
	c.set(isolate(c.a.id))
	c.a.Apply(entry(c.command(1, "never-committed")), patience)
	harness.WaitFor(t, "a to have a tail", func() bool { return c.a.LastIndex() > common })
	c.elect(c.b)
	c.submit(c.b, 1, "elected")

	empty := &raft.AppendEntriesRequest{
		RPCHeader: c.b.header(), Term: c.b.CurrentTerm(), PrevLogEntry: common, PrevLogTerm: term, LeaderCommitIndex: c.b.CommitIndex(),
	}
	var answer raft.AppendEntriesResponse
	check(t, c.b.NetworkTransport.AppendEntries(c.a.id, c.a.LocalAddr(), empty, &answer))
	if !answer.Success || c.a.CommitIndex() != common {
		t.Errorf("a answered success=%v, and has committed through entry %d; want %d", answer.Success, c.a.CommitIndex(), common)
	}
	c.set(dropNone)
	c.catchUp(c.b, c.a)
	c.expectState(c.a, 0, "elected")
}

// The leader sends such a request if the answer to its first one after the snapshot was lost.
// Refused, it would send the snapshot again, then the same request, and so on for ever.
func TestAFollowerTakesARequestThatGoesOnFromItsSnapshotTwice(t *testing.T) {
	c := startCluster(t, options{})
	snapshot, _ := passSnapshot(c)
	last := snapshot.request

	again := &raft.AppendEntriesRequest{RPCHeader: c.a.header(), Term: last.Term, PrevLogEntry: last.LastLogIndex, PrevLogTerm: last.LastLogTerm}
	var answer raft.AppendEntriesResponse
	if check(t, c.a.NetworkTransport.AppendEntries(c.c.id, c.c.LocalAddr(), again, &answer)); !answer.Success {
		t.Error("the request was refused")
	}
	c.expectState(c.c, 1, "one", "two")
}
