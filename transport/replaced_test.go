package transport_test

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/transport"
)

// This is why the docs and Ready ask for a new ID. A sole voter elects itself with no call that a guard could see.
func TestAnEmptyNodeTakesOverAnOldConfigurationOnlyUnderAnOldID(t *testing.T) {
	founding := raft.Configuration{Servers: []raft.Server{{ID: "founder", Address: "empty"}}}
	for id, want := range map[raft.ServerID]raft.RaftState{"founder": raft.Leader, "newcomer": raft.Follower} {
		synctest.Test(t, func(t *testing.T) {
			_, leader := raft.NewInmemTransport("leader")
			addr, empty := raft.NewInmemTransport("empty")
			leader.Connect(addr, empty)
			config, store, guard := raft.DefaultConfig(), raft.NewInmemStore(), transport.NewGuard(empty)
			config.LocalID, config.Logger = id, hclog.NewNullLogger()
			r, err := raft.NewRaft(config, fsm.New(new(list), slog.New(slog.DiscardHandler)), store, store, raft.NewInmemSnapshotStore(), guard)
			check(t, err)
			defer func() { check(t, r.Shutdown().Error()) }()
			guard.Watch(r)

			// The leader gets no further than the first entry of the log.
			check(t, leader.AppendEntries(id, addr, &raft.AppendEntriesRequest{
				RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("leader"), Addr: []byte("leader")},
				Term:      5, LeaderCommitIndex: 100,
				Entries: []*raft.Log{{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(founding)}},
			}, new(raft.AppendEntriesResponse)))
			time.Sleep(time.Minute)
			if got := r.State(); got != want {
				t.Errorf("under the ID %q, the node is a %v; want a %v", id, got, want)
			}
		})
	}
}
