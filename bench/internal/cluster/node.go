package cluster

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/child"
	"github.com/raftonce/raftonce/bench/internal/counter"
	"github.com/raftonce/raftonce/bench/internal/system"
	"github.com/raftonce/raftonce/fsm"
)

// Node is the child's side of a member. Start must be called first.
type Node struct {
	node    *raftonce.Node
	dir     string
	service counter.Counter
	rows    counter.Rows // in place of service, if the seat is on disk
}

// Seat is a member's place in its cluster.
type Seat struct {
	Position int
	Addrs    []string
	Dir      string
	Keys     Keys
	OnDisk   bool
}

// Status is a member's view of itself.
type Status struct {
	raftonce.Status
	Counted          uint64 // by the service
	HeartbeatTimeout time.Duration
	Ready            bool
}

// Snapshot describes a snapshot that was just taken.
type Snapshot struct {
	Bytes         int64
	Take, Restore time.Duration
}

func (n *Node) Start(seat Seat, _ *child.None) (err error) {
	cfg := system.NodeConfig(seat.Position, seat.Addrs, seat.Dir, &n.service)
	if cfg.Security.TLS, err = seat.Keys.config(); err != nil {
		return err
	}
	if n.dir = cfg.Dir; seat.OnDisk {
		if cfg.Service, err = n.rows.Open(cfg.Dir); err != nil {
			return err
		}
	}
	n.node, err = raftonce.Start(cfg)
	return err
}

func (n *Node) Status(_ child.None, status *Status) error {
	*status = Status{n.node.Status(), n.service.Applied() + n.rows.Applied(), n.node.Raft().ReloadableConfig().HeartbeatTimeout, n.node.Ready() == nil}
	return n.node.Err()
}

// Transfer hands the leadership to another member.
func (n *Node) Transfer(child.None, *child.None) error {
	return n.node.Raft().LeadershipTransfer().Error()
}

// Snapshot takes a snapshot to disk, and restores a spare state machine from
// the file. No command may be in flight, so that the two can be compared.
func (n *Node) Snapshot(_ child.None, result *Snapshot) (err error) {
	runtime.GC() // an earlier spare's garbage is no cost of this snapshot
	start := time.Now()
	future := n.node.Raft().Snapshot()
	if err := future.Error(); err != nil {
		return err
	}
	result.Take = time.Since(start)

	spare := new(counter.Counter)
	start = time.Now()
	meta, file, err := future.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := fsm.New(spare, system.Quiet).Restore(io.NopCloser(file)); err != nil {
		return err
	}
	result.Bytes, result.Restore = meta.Size, time.Since(start)
	if spare.Applied() != n.service.Applied() {
		return fmt.Errorf("the snapshot counts %d commands, not %d", spare.Applied(), n.service.Applied())
	}
	return nil
}
