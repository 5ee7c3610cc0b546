package member

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// pair returns a member that calls the other, whatever it is told to dial.
func pair(t *testing.T) (caller, called *endpoint) {
	var target atomic.Value
	caller, called = startEndpoint(t, &target), startEndpoint(t, new(atomic.Value))
	target.Store(called.addr)
	return caller, called
}

// runRaft puts a raft above m that never stands by itself.
func runRaft(t *testing.T, m *endpoint) *raft.Raft {
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = "voter", hclog.NewNullLogger()
	config.HeartbeatTimeout, config.ElectionTimeout = time.Hour, time.Hour
	store := raft.NewInmemStore()
	r, err := raft.NewRaft(config, &raft.MockFSM{}, store, store, raft.NewInmemSnapshotStore(), m.network)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Shutdown().Error() })
	return r
}

func (m *endpoint) header(id raft.ServerID) raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(id), Addr: m.EncodePeer(id, "shared:1")}
}

func TestNodeThatTakesOverACandidatesAddressDoesNotInheritItsVote(t *testing.T) {
	candidate, voter := pair(t)
	runRaft(t, voter)
	for _, ask := range []struct {
		id      raft.ServerID
		granted bool
	}{{"a", true}, {"b", false}, {"a", true}} {
		var answer raft.RequestVoteResponse
		err := candidate.RequestVote("voter", "voter", &raft.RequestVoteRequest{RPCHeader: candidate.header(ask.id), Term: 5}, &answer)
		if err != nil || answer.Granted != ask.granted {
			t.Fatalf("%s got granted=%v and the error %v; want granted=%v", ask.id, answer.Granted, err, ask.granted)
		}
	}
}

func TestClosedGateKeepsANodeOutOfElectionsBothWays(t *testing.T) {
	caller, called := pair(t)
	r := runRaft(t, called)
	header := caller.header("a")
	var vote raft.RequestVoteResponse
	askVote := func() error {
		return caller.RequestVote("voter", "voter", &raft.RequestVoteRequest{RPCHeader: header, Term: 5}, &vote)
	}
	askPreVote := func() error {
		return caller.RequestPreVote("voter", "voter", &raft.RequestPreVoteRequest{RPCHeader: header, Term: 5}, new(raft.RequestPreVoteResponse))
	}

	called.gate.set(false, 0)
	called.Stand("voter")
	for _, err := range []error{askVote(), askPreVote(), caller.Nominate("a", raft.Server{ID: "voter", Address: "voter"})} {
		if err == nil || err.Error() != errNoVote.Error() {
			t.Fatalf("a call to a newcomer gave %v", err)
		}
	}
	called.gate.set(true, 0)
	caller.gate.set(false, 0)
	for _, err := range []error{askVote(), askPreVote()} {
		if !errors.Is(err, errNoVote) {
			t.Fatalf("a call from a newcomer gave %v", err)
		}
	}
	if r.CurrentTerm() != 0 || r.State() != raft.Follower {
		t.Fatalf("something passed the gate: raft is %v in term %d", r.State(), r.CurrentTerm())
	}

	caller.gate.set(true, 0)
	if err := askVote(); err != nil || !vote.Granted {
		t.Fatalf("with both gates open, got granted=%v and the error %v", vote.Granted, err)
	}
}

func TestLeaderFromBeforeAnAdmissionCannotCountTheNewcomer(t *testing.T) {
	leader, newcomer := pair(t)
	r := runRaft(t, newcomer)
	newcomer.gate.set(true, 5)
	header := leader.header("a")
	var answer raft.AppendEntriesResponse
	replicate := func(term uint64) error {
		request := &raft.AppendEntriesRequest{RPCHeader: header, Term: term, Entries: []*raft.Log{{Index: 1, Term: term}}}
		return leader.AppendEntries("voter", "voter", request, &answer)
	}
	content := strings.NewReader("a snapshot")
	snapshot := &raft.InstallSnapshotRequest{RPCHeader: header, SnapshotVersion: 1, Term: 4, LastLogIndex: 9, Size: content.Size()}
	for _, err := range []error{
		replicate(4),
		leader.InstallSnapshot("voter", "voter", snapshot, new(raft.InstallSnapshotResponse), content),
	} {
		if err == nil || err.Error() != errOldLeader.Error() || r.LastIndex() != 0 {
			t.Fatalf("the old leader got %v, and the newcomer has entry %d", err, r.LastIndex())
		}
	}
	if err := replicate(5); err != nil || !answer.Success {
		t.Fatalf("the leader that admitted it got success=%v and the error %v", answer.Success, err)
	}
	if addr, id := r.LeaderWithID(); addr != "shared:1" || id != "a" {
		t.Fatalf("the newcomer follows %q at %q", id, addr)
	}
}
