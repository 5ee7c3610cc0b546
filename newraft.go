package raftonce

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
)

// NewRaft stands in for raft.NewRaft, in a program that has its own FSM, stores and transport.
// [Node.Raft] is the raft, and [Node.Propose] stands in for its Apply. [Node.Close] shuts it down, and
// closes trans; the stores stay yours to close afterwards.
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
	cluster, err := a.start(trans)
	if err != nil {
		return nil, failedTo("NewRaft", err)
	}
	cluster.clientAddr = cfg.ClientAddr
	p.raft, p.machine, p.cluster, p.recovered = cluster.raft, a.machine, cluster, a.notes.Recovered
	return attach(p, cluster.foreignCluster), nil
}

// RecoverCluster stands in for raft.RecoverCluster, and takes the same inner and opts as
// [NewRaft]. Raft's own, with the bare FSM, would run every retry in the log again, and lose the keys.
//
// Commands that never reached this node are lost, acked or not. So every session ends with
// [ErrRestored], once a recovered node leads. Afterwards, start with a new inner.
func RecoverCluster(conf *raft.Config, inner raft.FSM, logs raft.LogStore, stable raft.StableStore,
	snaps raft.SnapshotStore, trans raft.Transport, configuration raft.Configuration, opts ...fsm.WrapOption,
) error {
	a, err := newAdoption(conf, inner, storage.Stores{Log: logs, Stable: stable, Snapshots: snaps}, trans, nil, opts)
	if err == nil {
		err = a.recover(trans, configuration)
	}
	return failedTo("RecoverCluster", err)
}

// adoption is a program's FSM and stores, on their way to raft.
type adoption struct {
	conf    raft.Config
	wrapped raft.FSM
	machine *replica.Machine
	given   storage.Stores
	log     *slog.Logger

	// These are set by open.
	stores *storage.Adopted
	notes  storage.Notes
}

// newAdoption refuses what cannot work, and changes nothing.
func newAdoption(conf *raft.Config, inner raft.FSM, given storage.Stores, trans raft.Transport, log *slog.Logger, opts []fsm.WrapOption) (*adoption, error) {
	if conf == nil || inner == nil || given.Log == nil || given.Stable == nil || given.Snapshots == nil || trans == nil {
		return nil, errors.New("it needs raft's Config, an FSM, all three stores and a transport, and one is nil")
	}
	if err := raft.ValidateConfig(conf); err != nil {
		return nil, err
	}
	a := &adoption{conf: *conf, wrapped: inner, given: given, log: orDefault(log)}
	if _, ours := replica.Of(inner); !ours {
		a.wrapped = fsm.Wrap(inner, append([]fsm.WrapOption{fsm.WithLogger(a.log)}, opts...)...)
	} else if len(opts) > 0 {
		return nil, errors.New("the FSM is from fsm.Wrap or fsm.New already, so it can take no further options")
	}
	a.machine, _ = replica.Of(a.wrapped)
	if conf.NoSnapshotRestoreOnStart && !a.machine.IsDurable() {
		return nil, fmt.Errorf("NoSnapshotRestoreOnStart is set, and a %T is no raftonce.Durable; "+
			"a node would forget its keys as it restarts, and run retries again", inner)
	}
	return a, a.machine.Err()
}

// open brings the stores, and any database, to where raft can start on them.
func (a *adoption) open() (err error) {
	if a.stores, err = storage.Adopt(a.given); err != nil {
		return err
	}
	if a.notes, err = a.stores.Notes(); err != nil {
		return err
	}
	keptItself := a.conf.NoSnapshotRestoreOnStart
	a.conf.NoSnapshotRestoreOnStart = a.machine.IsDurable()
	return a.machine.Resume(a.stores.Guarded, keptItself)
}

// untilStarted calls start again while an older snapshot can stand in for one that has failed it.
func (a *adoption) untilStarted(start func() error) error {
	for {
		err := start()
		if err == nil {
			return nil
		}
		// Raft has no error to match. After any other failure, the FSM may have applied entries.
		unread := strings.HasSuffix(err.Error(), " snapshots") && strings.Contains(err.Error(), " any ")
		if err = cmp.Or(a.stores.Failure(), a.machine.Err(), err); !unread || a.machine.IsDurable() || !a.stores.FallBack() {
			return err
		}
		a.log.Warn("falling back on an older snapshot", "error", err)
	}
}

func (a *adoption) start(trans raft.Transport) (*adoptedCluster, error) {
	if err := a.open(); err != nil {
		return nil, err
	}
	network := newAdoptedTransport(trans, a.stores.Needs)
	a.stores.OnFailure(network.cut)
	var r *raft.Raft
	err := a.untilStarted(func() (err error) {
		r, err = raft.NewRaft(&a.conf, a.wrapped, a.stores.Log, a.stores.Stable, a.stores.Snapshots, network)
		return err
	})
	if err == nil {
		network.Watch(r)
		if err = claimMachine(a.machine); err != nil {
			_ = r.Shutdown().Error() // which has none
		}
	}
	if err != nil {
		network.cut()
		return nil, errors.Join(err, a.machine.Close())
	}
	a.stores.Needs.Watch(r, storage.DefaultSnapshotBytes)
	a.warnOfLostTables()
	return newAdoptedCluster(r, a.machine, a.stores, trans), nil
}

// warnOfLostTables is all that can be done by now: the log from which they could be had again is gone.
func (a *adoption) warnOfLostTables() {
	if enabled := a.notes.Enabled; enabled != 0 && a.stores.SnapshotPlace().Index >= enabled && !a.machine.Kind().Enabled() {
		a.log.Error("this node's keys and sessions are lost, and retries may have run twice: its snapshot was written without them, "+
			"by raft.RecoverCluster with the bare FSM or by raft's Restore of a plain snapshot; "+
			"recover a copy of the earlier stores with raftonce.RecoverCluster, or call Enable to go on without them",
			"snapshot", a.stores.SnapshotPlace().Index)
	}
}

func (a *adoption) recover(trans raft.Transport, configuration raft.Configuration) error {
	if err := a.open(); err != nil {
		return err
	}
	s := a.stores
	err := a.untilStarted(func() error {
		return raft.RecoverCluster(&a.conf, a.wrapped, s.Log, s.Stable, s.Snapshots, trans, configuration)
	})
	if err == nil {
		err = s.Note(func(n *storage.Notes) { n.Recovered = s.SnapshotPlace().Index })
	}
	return errors.Join(err, a.machine.Close())
}
