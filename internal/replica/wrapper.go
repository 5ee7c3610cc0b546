package replica

import (
	"cmp"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wire"
)

// ErrStateOnDisk means that raft did not restore the snapshot that it has.
var ErrStateOnDisk = errors.New("raft started without restoring its snapshot, so the tables of sessions and keys are not " +
	"those of the other nodes: an FSM that keeps its state on disk (NoSnapshotRestoreOnStart) must be a raftonce.Durable, and start through raftonce.NewRaft")

var errNoTables = errors.New("the snapshot that this node has restored lacks the leader's sessions and keys: " +
	"a Durable's snapshot must have its rows, and an FSM in memory cannot take that of one on disk; " +
	"mend that, and add the node again with empty stores")

// lateStep is part of the log's format: see keyLifetime.
const lateStep = 2 * time.Second

// WrapConfig is what a wrapper needs.
type WrapConfig struct {
	Inner   raft.FSM
	Codec   Codec              // may be nil
	Skipped func(index uint64) // may be nil
	Log     *slog.Logger
}

// wrapper is the adapter for someone else's FSM. That may rely on Log.Index, so it gets
// one command to an entry, in Log.Data. Our part of the entry is in Log.Extensions.
type wrapper struct {
	WrapConfig
	process *Process
	enabled atomic.Bool // it has seen an entry or a snapshot of ours
	// afterSnapshot is the first entry of ours that has followed the last snapshot restored, or 0.
	afterSnapshot uint64
}

// Wrap returns the raft.FSM that runs cfg.Inner.
func Wrap(cfg WrapConfig) raft.FSM {
	durable, _ := cfg.Inner.(Durable)
	m := newMachine(durable, cfg.Log)
	w := &wrapper{WrapConfig: cfg, process: &m.Process}
	if m.adapter = w; durable != nil {
		m.adapter = durableWrapper{w, m.db}
	}
	if _, twice := Of(cfg.Inner); twice || cfg.Inner == nil {
		_ = m.stop(errors.New("raftonce: fsm.Wrap needs your own FSM: not nil, and not one that is wrapped already"))
	}
	return withInterfacesOf(m, w)
}

// Traits allows a lag of twice the entries that can be in flight, one for each call.
func (*wrapper) Traits() Traits { return Traits{EntryCommands: 1, LateStep: lateStep, MaxLag: 8192} }

// Enabled stays true after an operator restores a plain snapshot: every node has a
// wrapper all the same.
func (w *wrapper) Enabled() bool { return w.enabled.Load() }

func (w *wrapper) enable() {
	if !w.enabled.Swap(true) {
		close(w.process.inUse)
	}
}

func (w *wrapper) took(s *state) {
	w.afterSnapshot = 0
	if s.Table != 0 {
		w.enable()
	}
}

func (*wrapper) Enabling(settings wire.Settings) wire.Record { return &settings }

func (w *wrapper) apply(j *judge, l *raft.Log) (response any, err error) {
	if !marked(l) {
		return w.Inner.Apply(l), nil
	}
	return w.applyMarked(j, &innerEntry{wrapper: w, log: l})
}

func (w *wrapper) applyMarked(j *judge, e *innerEntry) (*Result, error) {
	entry, err := decodeMarked(e.log)
	if err == nil {
		err = w.process.checkEntry(entry)
	}
	if err != nil {
		return nil, err
	}
	w.afterSnapshot = cmp.Or(w.afterSnapshot, e.log.Index)
	if !w.expects(entry, e.log.Index, j.state) {
		if w.process.Restores() > 0 {
			return nil, errNoTables
		}
		return nil, ErrStateOnDisk
	}
	if j.state.Table == 0 {
		j.state.Table = e.log.Index
		w.enable()
	}
	result := j.apply(e.log.Index, entry, e)
	if !e.ran && w.Skipped != nil {
		w.Skipped(e.log.Index)
	}
	return result, nil
}

// expects reports whether this node has the tables that it should have at an entry.
func (w *wrapper) expects(entry *wire.Entry, index uint64, s *state) bool {
	switch {
	case entry.Table == 0 || entry.Table == s.Table:
		return true
	case s.Table != 0 && entry.Table > s.Table:
		return true // it is the leader that has lost them, and started anew; the hashes will show that
	}
	// A difference does no harm if an operator reset every node while the entry was on its way. The
	// leader had then applied nothing that follows the snapshot, and its mark may be of another log.
	return w.process.Restores() > 0 && (entry.Mark.Index < w.afterSnapshot || entry.Mark.Index >= index)
}

func (*wrapper) query(*Invocation, []byte) ([]byte, error) { return nil, wire.ErrNoQuerier }

// innerEntry is the runner for one entry of ours.
type innerEntry struct {
	wrapper  *wrapper
	log      *raft.Log
	ran      bool // the inner FSM has seen it
	response any  // and has returned this
}

// run gives the inner FSM the entry itself, whose Data is the command.
func (e *innerEntry) run(call *Invocation, _ []byte) (wire.Reply, any) {
	if !e.ran {
		e.ran = true
		// Raft never calls Apply on an FSM that has ApplyBatch, so neither do we.
		if batcher, ok := e.wrapper.Inner.(raft.BatchingFSM); ok {
			e.response = applyBatch(batcher, []*raft.Log{unmarked(e.log)})[0]
		} else {
			e.response = e.wrapper.Inner.Apply(unmarked(e.log))
		}
	}
	return call.state.storeResponse(e.response, e.wrapper.Codec), e.response
}

func (*innerEntry) observe(*Invocation, string, wire.Reason) {}
func (*innerEntry) versionRaised(*Invocation, uint64)        {}

// now leaves the step out. Entries of one command each are appended side by side, and
// can overtake each other: a step that came late would put the time ahead for good. A
// wrapped FSM has no timers that would need it.
func (*innerEntry) now(before int64, e *wire.Entry) int64 { return max(e.Wall, before) }

// keyLifetime allows for the step of an entry that this one has overtaken. A leader lets
// no longer step be overtaken.
func (*innerEntry) keyLifetime(retention time.Duration) time.Duration {
	return retention + min(retention/8, lateStep)
}
