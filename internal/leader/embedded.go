package leader

import (
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// A wrapped FSM may rely on Log.Index, so it gets one command to an entry, in
// Log.Data. Our part goes in Log.Extensions.

// isPlain reports whether record needs nothing of ours, and so may be written
// before Enable, as raft.Apply would write it.
func (s *Server) isPlain(record wire.Record) bool {
	direct, ok := record.(*wire.Direct)
	return ok && s.Machine.Wraps() && direct.IsBare()
}

// embed returns the raft entry for e, which has at most one command.
func embed(e *wire.Entry) (l raft.Log, err error) {
	for i, record := range e.Records {
		switch r := record.(type) {
		case *wire.Direct:
			cmd := r.Command
			l.Data, cmd.Body = cmd.Body, nil
			e.Records[i] = &wire.Direct{Command: cmd}
		case *wire.Submit:
			for _, cmd := range r.Commands.All() {
				if cmd.Refusal == wire.OK {
					l.Data, cmd.Body = cmd.Body, nil
					r.Commands = wire.Commands{}
					r.Commands.Add(cmd.Encode())
				}
			}
		}
	}
	l.Extensions, err = wire.AppendEntry(nil, e)
	return l, err
}

// launch appends a call on a goroutine of its own. Calls have no order, and raft
// shares an fsync only among entries that wait at the same time.
func (c *committer) launch(waiting *call) {
	if !waiting.claimed.CompareAndSwap(false, true) {
		return
	}
	r := waiting.request(c.Server)
	if c.isPlain(r.record) {
		c.running.Go(func() { c.applyPlain(r) })
		return
	}
	d := c.newDraft(c.Machine.Progress())
	d.add(r)
	entry := c.entry(d)
	c.running.Go(func() {
		c.takeOff(entry).land(c.term)
		c.wake.Ring() // there may now be a key, and so a need for ticks
	})
}

func (s *Server) applyPlain(r request) {
	future := s.Raft.Apply(r.record.(*wire.Direct).Body, 0)
	err := s.errorOf(future)
	if err == nil {
		err = s.Machine.Err()
	}
	if err != nil {
		r.failed(err)
		return
	}
	r.done(&replica.Verdict{Decision: replica.Decision{Index: future.Index(), Response: future.Response()}})
}
