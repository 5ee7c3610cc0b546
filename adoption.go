package raftonce

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
)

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
	if err := claimMachine(a.machine); err != nil {
		return nil, err
	}
	a.machine.Release() // until raft has started, which may take it several snapshots
	return a, nil
}

// open brings the stores, and any database, to where raft can start on them.
func (a *adoption) open(occasion replica.Occasion) (err error) {
	if a.stores, err = storage.Adopt(a.given); err != nil {
		return err
	}
	// This comes before Resume, which may write to a database. A recovery does it once it has its snapshot.
	if occasion != replica.Recovering {
		if err := a.stores.RaiseTerm(); err != nil {
			return err
		}
	}
	if a.notes, err = a.stores.Notes(); err != nil {
		return err
	}
	a.machine.SeeSnapshots(a.stores.NewestIsPlain)
	if occasion == replica.Starting && a.keptItself() {
		occasion = replica.Adopting
	}
	a.conf.NoSnapshotRestoreOnStart = a.machine.IsDurable()
	return a.machine.Resume(a.stores.Guarded, occasion)
}

// keptItself reports whether an FSM says that it has had its state on disk, and the stores do not
// show that it has run in memory within our wrapper. A Service has never done so.
func (a *adoption) keptItself() bool {
	return a.conf.NoSnapshotRestoreOnStart && !a.notes.Claimed && !a.machine.Kind().Enabled() && a.notes.Enabled.Index == 0 && !a.stores.NewestHasTables()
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
	if err := a.open(replica.Starting); err != nil {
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
	a.machine.RunsOn(r, a.stores.Guarded)
	a.stores.Needs.Watch(r, storage.DefaultSnapshotBytes)
	a.warnOfLostTables()
	return newAdoptedCluster(r, a.machine, a.stores, network), nil
}

// warnOfLostTables is all that can be done by now: the log from which they could be had again is gone.
func (a *adoption) warnOfLostTables() {
	if enabled := a.notes.Enabled.Index; enabled != 0 && a.stores.SnapshotPlace().Index >= enabled && !a.machine.Kind().Enabled() {
		a.log.Error("this node's keys and sessions are lost, and retries may have run twice: its snapshot was written without them, "+
			"by raft.RecoverCluster with the bare FSM or by raft's Restore of a plain snapshot; "+
			"recover a copy of the earlier stores with raftonce.RecoverCluster, or call Enable to go on without them",
			"snapshot", a.stores.SnapshotPlace().Index)
	}
}

func (a *adoption) recover(trans raft.Transport, configuration raft.Configuration) error {
	if servers := configuration.Servers; len(servers) != 1 || servers[0].ID != a.conf.LocalID {
		return fmt.Errorf("the configuration must name %q alone, since survivors that are recovered apart would differ for good; "+
			"recover the one whose last entry has the highest term and then index, and add the others with empty stores", a.conf.LocalID)
	}
	if err := a.open(replica.Recovering); err != nil {
		return err
	}
	s, recovered := a.stores, &recoveredFSM{FSM: a.wrapped, stores: a.stores}
	err := a.untilStarted(func() error {
		return raft.RecoverCluster(&a.conf, recovered, s.Log, s.Stable, risingTerms{s.Snapshots, s.SnapshotPlace()}, trans, configuration)
	})
	if recovered.snapshot != nil {
		recovered.snapshot.Release() // which raft forgets
	}
	if err == nil {
		err = s.RaiseTerm()
	}
	if err == nil {
		err = s.Note(func(n *storage.Notes) { n.Recovered, n.Recovering = s.SnapshotPlace().Index, false })
	}
	return errors.Join(cmp.Or(recovered.err, err), a.machine.Close())
}

// risingTerms is the store during raft.RecoverCluster, whose snapshot has the term of the log's last entry. That may be an
// earlier one than the last snapshot's, as on a deposed leader, and a store lists its snapshots by term.
// Of two at one place it may list either first, and the last one has the old members.
type risingTerms struct {
	raft.SnapshotStore
	last raftapi.Position
}

func (s risingTerms) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, trans raft.Transport) (raft.SnapshotSink, error) {
	if term = max(term, s.last.Term); index == s.last.Index {
		term++
	}
	return s.SnapshotStore.Create(version, index, term, members, membersIndex, trans)
}

// recoveredFSM is a wrapped FSM during raft.RecoverCluster.
type recoveredFSM struct {
	raft.FSM
	stores *storage.Adopted

	begun    bool
	err      error
	snapshot raft.FSMSnapshot
}

// Apply notes first that a database may come to have entries which never commit.
func (f *recoveredFSM) Apply(l *raft.Log) any {
	if !f.begun {
		f.begun, f.err = true, f.stores.Note(func(n *storage.Notes) { n.Recovering = true })
	}
	if f.err != nil {
		return f.err
	}
	return f.FSM.Apply(l)
}

func (f *recoveredFSM) Snapshot() (_ raft.FSMSnapshot, err error) {
	if f.err != nil {
		return nil, f.err
	}
	f.snapshot, err = f.FSM.Snapshot()
	return f.snapshot, err
}
