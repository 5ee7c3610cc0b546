package clustertest

import (
	"io"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/replica"
)

// FSM lets Config.Service return a raft.FSM of your own. [Simulate] then runs it within
// fsm.Wrap, on attached nodes; the rest of the kit runs it as a service.
//
// Inner gets each command as Log.Data, with its Log.Index. A response that is neither a
// []byte nor an error counts as an empty reply.
type FSM struct{ Inner raft.FSM }

// durableFSM is an FSM whose Inner is a Durable.
type durableFSM struct {
	FSM
	raftonce.Durable
}

func (f durableFSM) Close() error {
	if closer, ok := f.Inner.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

func (f FSM) keepingDurable() raftonce.Service {
	if durable, ok := f.Inner.(raftonce.Durable); ok {
		return durableFSM{f, durable}
	}
	return f
}

// asGiven is the inverse of keepingDurable, for the user's own functions.
func asGiven(service raftonce.Service) raftonce.Service {
	if f, ok := service.(durableFSM); ok {
		return f.FSM
	}
	return service
}

// Apply gives the command to Inner.
func (f FSM) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	entry := &raft.Log{Index: c.Index(), Type: raft.LogCommand, Data: cmd}
	var response any
	if batcher, ok := f.Inner.(raft.BatchingFSM); ok { // on which raft never calls Apply
		response = batcher.ApplyBatch([]*raft.Log{entry})[0]
	} else {
		response = f.Inner.Apply(entry)
	}
	reply, _ := response.([]byte)
	err, _ := response.(error)
	return reply, err
}

// Snapshot returns Inner's.
func (f FSM) Snapshot() (io.WriterTo, error) {
	snapshot, err := f.Inner.Snapshot()
	if err != nil {
		return nil, err
	}
	return fsmView{snapshot}, nil
}

// Restore gives the snapshot to Inner.
func (f FSM) Restore(r io.Reader) error { return f.Inner.Restore(io.NopCloser(r)) }

type fsmView struct{ snapshot raft.FSMSnapshot }

func (v fsmView) WriteTo(w io.Writer) (int64, error) {
	counted := &counter{Writer: w}
	err := v.snapshot.Persist(replica.Sink{Writer: counted})
	return counted.bytes, err
}

func (v fsmView) Close() error {
	v.snapshot.Release()
	return nil
}

type counter struct {
	io.Writer
	bytes int64
}

func (c *counter) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.bytes += int64(n)
	return n, err
}
