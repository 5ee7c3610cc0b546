package member

import (
	"context"
	"log/slog"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
)

// Config is what a Member needs.
type Config struct {
	ID             string
	Peers          map[string]string // this node included
	ServiceVersion uint64
	SnapshotBytes  int
	StallTimeout   time.Duration
	// Unlisted is set if no other node can know this one's address yet.
	Unlisted   bool
	RaftConfig *raft.Config
	Disk       *storage.Disk
	Machine    *replica.Machine
	Dialer     tcp.Dialer
	// Authorize judges the certificate of a node that we have dialled.
	Authorize func(link *tcp.Conn, id string) error
	// Wrap, if not nil, goes between the network and the guard.
	Wrap func(raft.Transport) raft.Transport
	Log  *slog.Logger
}

// node is what the jobs of a member share. Its fields do not change once Start has returned.
type node struct {
	*Config
	Raft   *raft.Raft
	Health *health.Monitor
	Self   *Self
	Roster *Roster

	ctx        context.Context // ends when the member stops its own work
	network    *network
	others     *others
	admissions *admissions
}

// round is the time between a member's regular looks at its cluster.
func (n *node) round() time.Duration { return min(n.RaftConfig.HeartbeatTimeout, time.Second) }

// pause returns false if the member stops meanwhile.
func (n *node) pause(d time.Duration) bool { return n.await(time.After(d)) }

// tick is pause between regular looks.
func (n *node) tick(interval time.Duration) bool { return n.await(queue.Tick(interval)) }

func (n *node) await(alarm <-chan time.Time) bool {
	select {
	case <-alarm:
		return true
	case <-n.ctx.Done():
		return false
	}
}
