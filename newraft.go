package raftonce

import (
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/storage"
)

// NewRaft stands in for raft.NewRaft, in a program that has its own FSM, stores and transport.
// [Node.Raft] is the raft, and [Node.Propose] stands in for its Apply. [Node.Close] shuts it down, and
// closes trans; the stores stay yours to close afterwards. Prefer that to raft's Shutdown, during which
// raft can skip entries: the node hears of it an instant late. If you do call it, wait for it yourself too.
//
// It runs inner within fsm.Wrap, with opts, and puts trans and the stores behind every fix of
// raft's hazards that needs no control of the membership. Until [Node.Enable], nodes with and
// without raftonce mix. To run a [Service], give the result of fsm.New as inner.
//
// An FSM that keeps its state on disk, as with NoSnapshotRestoreOnStart, must be a [Durable].
//
// If inner panics or a write fails, the node shuts raft down and the process goes on. So watch [Node.Done].
func NewRaft(conf *raft.Config, inner raft.FSM, logs raft.LogStore, stable raft.StableStore,
	snaps raft.SnapshotStore, trans raft.Transport, cfg AttachConfig, opts ...fsm.WrapOption,
) (_ *Node, err error) {
	defer cfg.closeListenerIf(&err)
	a, err := newAdoption(conf, inner, storage.Stores{Log: logs, Stable: stable, Snapshots: snaps}, trans, cfg.Logger, opts)
	if err != nil {
		return nil, failedTo("NewRaft", err)
	}
	p, err := cfg.parts(a.machine.IsDurable())
	if err != nil {
		return nil, err
	}
	a.machine.SetVersion(cfg.ServiceVersion)
	cluster, err := a.start(trans)
	if err != nil {
		return nil, failedTo("NewRaft", err)
	}
	cluster.clientAddr = cfg.ClientAddr
	p.raft, p.machine, p.cluster, p.recovered = cluster.raft, a.machine, cluster, a.notes.Recovered
	return attach(p, cluster.foreignCluster), nil
}

// RecoverCluster stands in for raft.RecoverCluster, and takes the same inner, cfg and opts as
// [NewRaft]. Raft's own, with the bare FSM, would run every retry in the log again, and lose the keys.
//
// Run it on one survivor, the one whose last entry has the highest term and then index. Start that
// node, and add the others with empty stores. A configuration with any other server is refused:
// survivors that are recovered apart have different states, which raft would never compare.
//
// Commands that never reached this node are lost, acked or not. So every session ends with
// [ErrRestored], once the recovered node leads. If it fails or is interrupted, run it again. Afterwards,
// start with [NewRaft] and a new inner. Of cfg, it uses only ServiceVersion and Logger.
func RecoverCluster(conf *raft.Config, inner raft.FSM, logs raft.LogStore, stable raft.StableStore,
	snaps raft.SnapshotStore, trans raft.Transport, configuration raft.Configuration, cfg AttachConfig, opts ...fsm.WrapOption,
) error {
	a, err := newAdoption(conf, inner, storage.Stores{Log: logs, Stable: stable, Snapshots: snaps}, trans, cfg.Logger, opts)
	if err == nil {
		a.machine.SetVersion(cfg.ServiceVersion)
		err = a.recover(trans, configuration)
	}
	return failedTo("RecoverCluster", err)
}
