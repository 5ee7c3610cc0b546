package transport_test

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/transport"
)

// stuckLink stands in for a follower that votes once, and for a disk that holds up every entry.
type stuckLink struct {
	*raft.InmemTransport
	release    chan struct{}
	voted, cut atomic.Bool
	heartbeats atomic.Int64
	term       atomic.Uint64 // the follower's, if that is later
}

func (s *stuckLink) RequestPreVote(_ raft.ServerID, _ raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	resp.Term, resp.Granted = req.Term, !s.voted.Load()
	return nil
}

func (s *stuckLink) RequestVote(_ raft.ServerID, _ raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	resp.Term, resp.Granted = req.Term, !s.voted.Swap(true)
	return nil
}

func (s *stuckLink) AppendEntries(_ raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	if len(req.Entries) > 0 {
		<-s.release
	}
	if s.cut.Load() {
		return errors.New("the link is cut")
	}
	s.heartbeats.Add(1)
	resp.Term, resp.Success = max(req.Term, s.term.Load()), req.Term >= s.term.Load()
	return nil
}

// leadOverStuckLink returns a leader that sends nothing but heartbeats.
func leadOverStuckLink(t *testing.T) (*raft.Raft, *transport.Guard, *stuckLink) {
	_, inner := raft.NewInmemTransport("a")
	link := &stuckLink{InmemTransport: inner, release: make(chan struct{})}
	config, store, snapshots, guard := raft.DefaultConfig(), raft.NewInmemStore(), raft.NewInmemSnapshotStore(), transport.NewGuard(link)
	config.LocalID, config.Logger = "a", hclog.NewNullLogger()
	check(t, raft.BootstrapCluster(config, store, store, snapshots, guard,
		raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}, {ID: "b", Address: "b"}}}))
	r, err := raft.NewRaft(config, fsm.New(new(list), slog.New(slog.DiscardHandler)), store, store, snapshots, guard)
	check(t, err)
	t.Cleanup(func() {
		close(link.release)
		check(t, r.Shutdown().Error())
	})
	guard.Watch(r)
	time.Sleep(10 * time.Second)
	if r.State() != raft.Leader || link.heartbeats.Load() == 0 {
		t.Fatalf("the node is a %v, and has sent %d heartbeats", r.State(), link.heartbeats.Load())
	}
	return r, guard, link
}

// A follower that hears from a leader votes for nobody else.
func TestALeaderThatStepsDownWithItsEntriesStuckSendsNoMoreHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _, link := leadOverStuckLink(t)
		link.cut.Store(true)
		time.Sleep(10 * time.Second)
		link.heartbeats.Store(0)
		link.cut.Store(false)
		time.Sleep(10 * time.Second)
		if r.State() == raft.Leader || link.heartbeats.Load() > 0 {
			t.Errorf("the node is a %v, and has sent %d more heartbeats", r.State(), link.heartbeats.Load())
		}
	})
}

// Raft does not get this answer, and so stays the leader, as it does while its main loop waits for the disk.
func TestALeaderThatHasHeardOfALaterTermSendsNoMoreHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, guard, link := leadOverStuckLink(t)
		link.term.Store(r.CurrentTerm() + 1)
		check(t, guard.AppendEntries("b", "b", &raft.AppendEntriesRequest{Term: r.CurrentTerm(), PrevLogEntry: 1}, new(raft.AppendEntriesResponse)))
		synctest.Wait()
		link.heartbeats.Store(0)
		time.Sleep(10 * time.Second)
		if sent := link.heartbeats.Load(); sent > 0 {
			t.Errorf("it has sent %d more heartbeats", sent)
		}
	})
}
