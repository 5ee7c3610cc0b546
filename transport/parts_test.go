package transport_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/transport"
)

// narrow is a follower behind a link that fails every third request.
type narrow struct {
	raft.Transport
	t        *testing.T
	requests int
	has      []uint64
	heard    uint64 // the last commit index
}

func (n *narrow) AppendEntries(_ raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	if n.requests++; n.requests%3 == 0 {
		return errDropped
	}
	if len(req.Entries) > 2 || req.Entries[0].Index != req.PrevLogEntry+1 {
		n.t.Errorf("got %d entries from %d, after entry %d", len(req.Entries), req.Entries[0].Index, req.PrevLogEntry)
	}
	n.heard = req.LeaderCommitIndex
	resp.Term, resp.Success = req.Term, req.PrevLogEntry <= uint64(len(n.has))
	for _, l := range req.Entries {
		if resp.Success {
			n.has = append(n.has[:l.Index-1], l.Index)
		}
	}
	return nil
}

// startLongRequest returns a function that sends ten entries, of which two fill a part.
func startLongRequest(t *testing.T) (follower *narrow, send func() (success bool, err error)) {
	_, inner := raft.NewInmemTransport("")
	follower = &narrow{Transport: inner, t: t}
	guard := transport.NewGuard(follower)
	t.Cleanup(func() { check(t, guard.Close()) })
	req := &raft.AppendEntriesRequest{Term: 1}
	for i := range uint64(10) {
		req.Entries = append(req.Entries, &raft.Log{Term: 1, Index: i + 1, Data: make([]byte, 512<<10)})
	}
	return follower, func() (bool, error) {
		var resp raft.AppendEntriesResponse
		err := guard.AppendEntries("b", "b", req, &resp)
		return resp.Success, err
	}
}

func TestALongRequestGoesOnFromThePartThatFailed(t *testing.T) {
	follower, send := startLongRequest(t)
	for range 2 {
		if _, err := send(); !errors.Is(err, errDropped) {
			t.Fatalf("got the error %v; want the link's", err)
		}
	}
	if success, err := send(); !success || err != nil || !slices.Equal(follower.has, []uint64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}) {
		t.Fatalf("got success=%v and the error %v, and the follower has %v", success, err, follower.has)
	}
}

func TestAFollowerThatHasLostEarlierPartsIsNotCountedAsHavingThem(t *testing.T) {
	follower, send := startLongRequest(t)
	if _, err := send(); !errors.Is(err, errDropped) {
		t.Fatalf("got the error %v; want the link's", err)
	}
	follower.has = nil
	if success, err := send(); success || err != nil {
		t.Fatalf("got success=%v and the error %v; want a refusal", success, err)
	}
	if _, _ = send(); len(follower.has) == 0 {
		t.Fatal("the next attempt did not start from the first entry")
	}
}

func TestEachPartSaysHowFarTheLogIsCommittedByThenUnlessItsTermIsOver(t *testing.T) {
	c := startCluster(t, options{})
	c.found()
	_, inner := raft.NewInmemTransport("")
	follower := &narrow{Transport: inner, t: t}
	guard := transport.NewGuard(follower)
	t.Cleanup(func() { check(t, guard.Close()) })
	guard.Watch(c.a.Raft)

	large := make([]byte, 1<<20)
	req := &raft.AppendEntriesRequest{Term: c.a.CurrentTerm(), LeaderCommitIndex: 1, Entries: []*raft.Log{{Index: 1, Data: large}, {Index: 2, Data: large}}}
	want := c.a.CommitIndex()
	if check(t, guard.AppendEntries("d", "d", req, new(raft.AppendEntriesResponse))); follower.heard != want {
		t.Errorf("the last part said %d; want %d", follower.heard, want)
	}
	follower.requests = 0
	req.Term--
	if err := guard.AppendEntries("d", "d", req, new(raft.AppendEntriesResponse)); !errors.Is(err, raft.ErrNotLeader) || follower.requests > 0 {
		t.Errorf("of a request of an earlier term, %d parts were sent, with the error %v", follower.requests, err)
	}
}
