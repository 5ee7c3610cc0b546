package leader

import (
	"context"
	"log/slog"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/outbox"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// Config is what a Server needs.
type Config struct {
	Raft Raft
	// Changes wakes its one reader when raft's state, or the leader that it knows, has changed.
	Changes  <-chan raft.Observation
	Cluster  Cluster
	Machine  *replica.Machine
	Settings wire.Settings
	// Recovered, if not 0, is the last entry that was kept when the cluster was recovered.
	Recovered uint64
	// Reached returns the last entry, of any kind, that the machine is done with.
	Reached func() uint64
	// Lanes is the record of this node's limits for lanes, and of its links.
	Lanes  wire.Lanes
	Outbox outbox.Config
	// Check is the user's, and may be nil.
	Check func(cmd []byte) error
	// Authorize judges a client that wants a session with that name, or none.
	Authorize func(link *tcp.Conn, name string) error
	// Committed is told of each entry that has applied.
	Committed func(appended time.Time)
	WallClock func() time.Time
	Log       *slog.Logger
}

func (c *Config) isShutDown() bool { return c.Machine.IsShutDown(c.Raft.State()) }

// Raft is as much of a *raft.Raft as the server uses.
type Raft interface {
	ApplyLog(l raft.Log, timeout time.Duration) raft.ApplyFuture
	Barrier(timeout time.Duration) raft.Future
	State() raft.RaftState
	CurrentTerm() uint64
	LastIndex() uint64
	CommitIndex() uint64
	ReloadableConfig() raft.ReloadableConfig
}

// Cluster is what the server needs to know of the other members.
type Cluster interface {
	Members() []raft.Server
	// Address returns where clients can reach a member, or "".
	Address(raft.Server) string
	// ID identifies the cluster. It is zero if that is not ours to say.
	ID() [16]byte
	// Versions is the lowest of what the members run.
	Versions() wire.Versions
	// Leader returns the member that leads, as far as this node knows, and Leads whether
	// that is this node. Raft itself may not know, if its disk hangs.
	Leader() raft.Server
	Leads() bool
	// News wakes its one reader when those, or an address, may have changed without raft.
	News() <-chan struct{}
	// StepAside makes another member lead, unless it finds that this one can append after all.
	StepAside(ctx context.Context) error
}

// followsLeader reports whether another node is known to lead.
func followsLeader(c Cluster) bool { return c.Leader().ID != "" && !c.Leads() }

// addresses returns where clients can reach the leader, and all members.
func addresses(c Cluster) (leader string, members []string) {
	leaderID := c.Leader().ID
	for _, member := range c.Members() {
		addr := c.Address(member)
		if addr == "" || len(addr) > wire.MaxText || len(members) == wire.MaxMembers {
			continue
		}
		members = append(members, addr)
		if member.ID == leaderID {
			leader = addr
		}
	}
	return leader, members
}
