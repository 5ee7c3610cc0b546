package replica

import (
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wire"
)

// Plain takes a command with no options, and so writes it as raft.Apply would.
func (*wrapper) Plain(record wire.Record) (raft.Log, bool) {
	if direct, ok := record.(*wire.Direct); ok && direct.IsBare() {
		return raft.Log{Data: direct.Body}, true
	}
	return raft.Log{}, false
}

// Encode moves the body of e's one command, if it has any, to the entry's Data.
func (*wrapper) Encode(e *wire.Entry, _ int) (l raft.Log, err error) {
	l.Data = swapBody(e, nil)
	l.Extensions, err = wire.AppendEntry(nil, e)
	return l, err
}

// decodeMarked is the inverse of Encode.
func decodeMarked(l *raft.Log) (*wire.Entry, error) {
	e, err := wire.DecodeEntry(l.Extensions)
	if err == nil {
		swapBody(e, l.Data)
	}
	return e, err
}

// swapBody gives e's one command another body, and returns the one that it had. A
// refusal keeps its own, which is the reason and not for the inner FSM.
func swapBody(e *wire.Entry, body []byte) (before []byte) {
	swap := func(cmd wire.Command) wire.Command {
		if cmd.Refusal == wire.OK {
			before, cmd.Body = cmd.Body, body
		}
		return cmd
	}
	for i, record := range e.Records {
		switch r := record.(type) {
		case *wire.Direct:
			e.Records[i] = &wire.Direct{Command: swap(r.Command)} // its caller may append r again
		case *wire.Submit:
			var swapped wire.Commands
			for _, cmd := range r.Commands.All() {
				cmd = swap(cmd)
				swapped.Add(cmd.Encode())
			}
			r.Commands = swapped
		}
	}
	return before
}

// marked reports whether l is an entry of ours.
func marked(l *raft.Log) bool { return l.Type == raft.LogCommand && wire.IsEntry(l.Extensions) }

// unmarked returns l as the inner FSM may see it.
func unmarked(l *raft.Log) *raft.Log {
	plain := *l
	plain.Extensions = nil
	return &plain
}
