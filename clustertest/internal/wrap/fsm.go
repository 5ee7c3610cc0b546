package wrap

import (
	"io"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// AsFSM runs a service as a plain FSM, for fsm.Wrap. It gets no queries and no notices,
// and what it emits is dropped.
type AsFSM struct{ Service raftonce.Service }

// Apply returns the reply, or the error.
func (f AsFSM) Apply(l *raft.Log) any {
	reply, err := f.Service.Apply((*raftonce.Context)(replica.BareInvocation(l.Index)), l.Data)
	if err = wire.RealError(err); err != nil {
		return err
	}
	return reply
}

// Snapshot is raft.FSM's.
func (f AsFSM) Snapshot() (raft.FSMSnapshot, error) {
	view, err := f.Service.Snapshot()
	return snapshot{view}, err
}

// Restore is raft.FSM's.
func (f AsFSM) Restore(r io.ReadCloser) error { return f.Service.Restore(r) }

// Plain returns a service as a plain FSM, which is a Durable if the service is one.
func Plain(service raftonce.Service, batching bool) raft.FSM {
	durable, onDisk := service.(raftonce.Durable)
	switch f := (AsBatchingFSM{AsFSM{service}}); {
	case onDisk && batching:
		return struct {
			AsBatchingFSM
			raftonce.Durable
		}{f, durable}
	case onDisk:
		return struct {
			AsFSM
			raftonce.Durable
		}{f.AsFSM, durable}
	case batching:
		return f
	default:
		return f.AsFSM
	}
}

// AsBatchingFSM is an AsFSM that raft gives several entries at a time.
type AsBatchingFSM struct{ AsFSM }

// ApplyBatch is raft.BatchingFSM's.
func (f AsBatchingFSM) ApplyBatch(logs []*raft.Log) []any {
	responses := make([]any, len(logs))
	for i, l := range logs {
		if l.Type == raft.LogCommand {
			responses[i] = f.Apply(l)
		}
	}
	return responses
}

type snapshot struct{ view io.WriterTo }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := s.view.WriteTo(sink); err != nil {
		_ = sink.Cancel()
		return err
	}
	return sink.Close()
}

func (s snapshot) Release() { _ = Close(s.view) }

// Close closes a service's view, if it can be.
func Close(view io.WriterTo) error {
	if closer, ok := view.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
