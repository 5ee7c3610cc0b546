package replica

import (
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/dedup"
	"github.com/raftonce/raftonce/internal/wire"
)

// A wrapped FSM offers raft just the optional interfaces that the inner FSM has. One on disk always
// takes batches, so that their entries share a commit.
type (
	batching struct {
		*Machine
		wrapper *wrapper
		inner   raft.BatchingFSM
	}
	oneByOne struct {
		*Machine
		wrapper *wrapper
	}
	storing struct {
		*Machine
		configurations
	}
	batchingAndStoring struct {
		batching
		configurations
	}
)

func withInterfacesOf(m *Machine, w *wrapper) raft.FSM {
	batcher, batches := w.Inner.(raft.BatchingFSM)
	store, stores := w.Inner.(raft.ConfigurationStore)
	switch {
	case batches && stores:
		return batchingAndStoring{batching{m, w, batcher}, configurations{m, store}}
	case batches:
		return batching{m, w, batcher}
	case m.IsDurable():
		return oneByOne{m, w}
	case stores:
		return storing{m, configurations{m, store}}
	}
	return m
}

type configurations struct {
	m     *Machine
	store raft.ConfigurationStore
}

// StoreConfiguration changes the inner FSM, so it obeys the same rules as Apply. Nobody waits
// for its error: the machine has stopped with it, or leaves the entry to its next start.
func (c configurations) StoreConfiguration(index uint64, configuration raft.Configuration) {
	_ = c.m.applyRange(index, index, func() error {
		if c.m.at = index; !c.m.db.has(index) {
			c.store.StoreConfiguration(index, configuration)
		}
		return nil
	})
}

// applyAll applies a batch. next applies one or more of the entries that are left, and returns
// the responses to those that it has finished.
func (m *Machine) applyAll(logs []*raft.Log, next func(rest []*raft.Log) ([]any, error)) []any {
	responses := make([]any, 0, len(logs))
	if len(logs) == 0 {
		return responses
	}
	err := m.applyRange(logs[0].Index, logs[len(logs)-1].Index, func() (err error) {
		for len(responses) < len(logs) && err == nil {
			rest := logs[len(responses):]
			if m.at = rest[0].Index; m.db.has(m.at) {
				responses = append(responses, nil)
				continue
			}
			var some []any
			some, err = next(rest)
			responses = append(responses, some...)
			m.applying.Beat()
		}
		return err
	})
	if err != nil && m.IsDurable() {
		responses = responses[:0] // the database has none of them
	}
	for len(responses) < len(logs) {
		responses = append(responses, err)
	}
	return responses
}

// ApplyBatch calls the inner FSM as raft would.
func (o oneByOne) ApplyBatch(logs []*raft.Log) []any {
	return o.applyAll(logs, func(rest []*raft.Log) ([]any, error) {
		l := rest[0]
		if l.Type == raft.LogCommand {
			response, err := o.wrapper.apply(&o.judge, l)
			return []any{response}, err
		}
		if store, ok := o.wrapper.Inner.(raft.ConfigurationStore); ok && l.Type == raft.LogConfiguration {
			store.StoreConfiguration(l.Index, raft.DecodeConfiguration(l.Data))
		}
		return []any{nil}, nil
	})
}

// ApplyBatch gives the inner FSM as many entries at once as it safely can.
// Batches are cut differently on each replica, so no verdict may depend on the
// cut: an entry joins a run only if it is sure to reach the inner FSM, whatever
// that returns for the ones before it.
func (b batching) ApplyBatch(logs []*raft.Log) []any {
	return b.applyAll(logs, func(rest []*raft.Log) ([]any, error) {
		run := b.sureToRun(rest)
		responses := make([]any, 1) // with no run, the first entry is judged before the inner FSM sees it
		if len(run) > 0 {
			responses = slices.Clone(applyBatch(b.inner, run))
		}
		for i, response := range responses {
			if marked(rest[i]) {
				b.at = rest[i].Index
				result, err := b.wrapper.applyMarked(&b.judge, &innerEntry{wrapper: b.wrapper, log: rest[i], ran: len(run) > 0, response: response})
				if err != nil {
					return responses[:i], err
				}
				responses[i] = result
			}
		}
		return responses, nil
	})
}

func applyBatch(inner raft.BatchingFSM, logs []*raft.Log) []any {
	responses := inner.ApplyBatch(logs)
	if len(responses) != len(logs) {
		panic(fmt.Sprintf("ApplyBatch returned %d responses for %d entries", len(responses), len(logs)))
	}
	return responses
}

// sureToRun returns the leading entries that will reach the inner FSM, as it
// may see them.
func (b batching) sureToRun(logs []*raft.Log) (run []*raft.Log) {
	s := b.judge.state
	bound, keys, bytes, taken := s.keyBound(), s.keys.Len(), s.keys.Bytes(), map[string]bool{}
	for _, l := range logs {
		if !marked(l) {
			run = append(run, l)
			continue
		}
		key := b.loneKey(l)
		if key == "" || taken[key] || s.keys.Has(key) || keys >= bound.Replies || bytes >= bound.Bytes {
			break
		}
		// The reply is not known yet, so the key counts for the most that it can.
		taken[key] = true
		keys++
		bytes += dedup.KeyCost + wire.MaxLabel + 2*wire.MaxText + s.Settings.MaxMessageBytes
		run = append(run, unmarked(l))
	}
	return run
}

// loneKey returns the key of l's command if only that could stop it, and l has nothing else.
func (b batching) loneKey(l *raft.Log) string {
	entry, err := wire.DecodeEntry(l.Extensions)
	if err != nil || !b.wrapper.expects(entry, l.Index, b.judge.state) || len(entry.Records) != 1 {
		return ""
	}
	direct, ok := entry.Records[0].(*wire.Direct)
	if !ok || direct.Refusal != wire.OK || direct.Deadline != 0 {
		return ""
	}
	return string(direct.Key)
}
