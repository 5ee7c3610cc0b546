package replica

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wire"
)

// ErrStateOnDisk means that raft did not restore the snapshot that it has.
var ErrStateOnDisk = errors.New("raft started without restoring its snapshot, so the tables of sessions and keys are not " +
	"those of the other nodes: an FSM that keeps its state on disk (NoSnapshotRestoreOnStart) cannot be wrapped")

// WrapConfig is what a wrapper needs.
type WrapConfig struct {
	Inner   raft.FSM
	Codec   Codec              // may be nil
	Skipped func(index uint64) // may be nil
	Log     *slog.Logger
}

// wrapper is a machine that runs someone else's FSM in place of a service. Our
// part of an entry is in its Extensions, and its one command in its Data.
type wrapper struct {
	*Machine
	WrapConfig

	// Guarded by Machine.mu.
	entry    *raft.Log // the one being applied, as the inner FSM may see it
	ran      bool      // whether the inner FSM has seen it
	response any       // and if so, what it returned
}

// The wrapper offers raft just the optional interfaces that the inner FSM has.
type (
	batching struct{ *wrapper }
	storing  struct {
		*wrapper
		configurations
	}
	batchingAndStoring struct {
		batching
		configurations
	}
	configurations struct{ w *wrapper }
)

// StoreConfiguration changes the inner FSM, so it obeys the same rules as Apply.
func (c configurations) StoreConfiguration(index uint64, configuration raft.Configuration) {
	_ = c.w.apply(index, func() error { // the machine keeps the error
		c.w.at = index
		c.w.Inner.(raft.ConfigurationStore).StoreConfiguration(index, configuration)
		return nil
	})
}

// Wrap returns the raft.FSM that runs cfg.Inner.
func Wrap(cfg WrapConfig) raft.FSM {
	w := &wrapper{Machine: New(nil, cfg.Log), WrapConfig: cfg}
	w.wrapper = w
	if _, twice := Of(cfg.Inner); twice || cfg.Inner == nil {
		_ = w.stop(errors.New("raftonce: fsm.Wrap needs your own FSM: not nil, and not one that is wrapped already"))
	}
	_, batches := cfg.Inner.(raft.BatchingFSM)
	_, stores := cfg.Inner.(raft.ConfigurationStore)
	store := configurations{w}
	switch {
	case batches && stores:
		return batchingAndStoring{batching{w}, store}
	case batches:
		return batching{w}
	case stores:
		return storing{w, store}
	}
	return w
}

// Of returns the machine of an FSM that New or Wrap returned.
func Of(fsm raft.FSM) (*Machine, bool) {
	ours, ok := fsm.(interface{ machine() *Machine })
	if !ok {
		return nil, false
	}
	return ours.machine(), true
}

func (m *Machine) machine() *Machine { return m }

// Wraps reports whether the machine runs someone else's FSM.
func (m *Machine) Wraps() bool { return m.wrapper != nil }

// Enabled reports whether our entries may be written. It stays true after an
// operator restores a plain snapshot: every node has a wrapper all the same.
func (m *Machine) Enabled() bool { return !m.Wraps() || m.enabled.Load() }

func marked(l *raft.Log) bool { return l.Type == raft.LogCommand && wire.IsEntry(l.Extensions) }

// unmarked returns l as the inner FSM may see it.
func unmarked(l *raft.Log) *raft.Log {
	plain := *l
	plain.Extensions = nil
	return &plain
}

// Apply returns a *Result for an entry of ours, and the inner FSM's response
// for any other.
func (w *wrapper) Apply(l *raft.Log) (response any) {
	err := w.apply(l.Index, func() (err error) {
		w.at = l.Index
		if marked(l) {
			response, err = w.applyMarked(l, false, nil)
		} else {
			response = w.Inner.Apply(l)
		}
		return err
	})
	if err != nil {
		return err
	}
	return response
}

// applyMarked applies an entry of ours. If ran is set, the inner FSM has seen
// it already, and gave that response.
func (w *wrapper) applyMarked(l *raft.Log, ran bool, response any) (*Result, error) {
	w.at = l.Index
	entry, err := wire.DecodeEntry(l.Extensions)
	if err != nil {
		return nil, err
	}
	if !w.expects(entry) {
		return nil, ErrStateOnDisk
	}
	if w.state.Table == 0 {
		w.state.Table = l.Index
		w.enabled.Store(true)
	}
	w.entry, w.ran, w.response = unmarked(l), ran, response
	result := w.applyEntry(l.Index, entry)
	if !w.ran && w.Skipped != nil {
		w.Skipped(l.Index)
	}
	w.entry, w.response = nil, nil
	return result, nil
}

// expects reports whether the leader wrote entry for the tables that we have.
// After a Restore, a difference only means that an operator reset every node
// while the entry was on its way.
func (w *wrapper) expects(entry *wire.Entry) bool {
	return entry.Table == 0 || entry.Table == w.state.Table || w.Restores() > 0
}

// runInner gives the entry to the inner FSM, and returns what to store.
func (w *wrapper) runInner() wire.Reply {
	if !w.ran {
		w.ran = true
		// Raft never calls Apply on an FSM that has ApplyBatch, so neither do we.
		if batcher, ok := w.Inner.(raft.BatchingFSM); ok {
			w.response = applyBatch(batcher, []*raft.Log{w.entry})[0]
		} else {
			w.response = w.Inner.Apply(w.entry)
		}
	}
	return storeResponse(w.response, w.Codec, w.state.Settings.MaxMessageBytes)
}

func applyBatch(inner raft.BatchingFSM, logs []*raft.Log) []any {
	responses := inner.ApplyBatch(logs)
	if len(responses) != len(logs) {
		panic(fmt.Sprintf("ApplyBatch returned %d responses for %d entries", len(responses), len(logs)))
	}
	return responses
}
