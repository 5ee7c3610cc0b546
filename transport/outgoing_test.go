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
	resp.Term, resp.Success = req.Term, true
	return nil
}

// A follower that hears from a leader votes for nobody else.
func TestALeaderThatStepsDownWithItsEntriesStuckSendsNoMoreHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, inner := raft.NewInmemTransport("a")
		link := &stuckLink{InmemTransport: inner, release: make(chan struct{})}
		config, store, snapshots, guard := raft.DefaultConfig(), raft.NewInmemStore(), raft.NewInmemSnapshotStore(), transport.NewGuard(link)
		config.LocalID, config.Logger = "a", hclog.NewNullLogger()
		check(t, raft.BootstrapCluster(config, store, store, snapshots, guard,
			raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}, {ID: "b", Address: "b"}}}))
		r, err := raft.NewRaft(config, fsm.New(new(list), slog.New(slog.DiscardHandler)), store, store, snapshots, guard)
		check(t, err)
		defer func() { check(t, r.Shutdown().Error()) }()
		defer close(link.release)
		guard.Watch(r)
		time.Sleep(10 * time.Second)
		if r.State() != raft.Leader || link.heartbeats.Load() == 0 {
			t.Fatalf("the node is a %v, and has sent %d heartbeats", r.State(), link.heartbeats.Load())
		}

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
