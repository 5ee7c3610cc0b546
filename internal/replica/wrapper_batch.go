package replica

import (
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/dedup"
	"github.com/raftonce/raftonce/internal/wire"
)

// ApplyBatch gives the inner FSM as many entries at once as it safely can.
// Batches are cut differently on each replica, so no verdict may depend on the
// cut: an entry joins a run only if it is sure to reach the inner FSM, whatever
// that returns for the ones before it.
func (b batching) ApplyBatch(logs []*raft.Log) []any {
	responses := make([]any, 0, len(logs))
	if len(logs) == 0 {
		return responses
	}
	err := b.apply(logs[len(logs)-1].Index, func() error {
		for len(responses) < len(logs) {
			rest := logs[len(responses):]
			b.at = rest[0].Index
			run := b.sureToRun(rest)
			early := make([]any, 1)
			if len(run) > 0 {
				early = applyBatch(b.Inner.(raft.BatchingFSM), run)
			}
			for i, response := range early {
				if marked(rest[i]) {
					result, err := b.applyMarked(rest[i], len(run) > 0, response)
					if err != nil {
						return err
					}
					response = result
				}
				responses = append(responses, response)
			}
			b.applying.Beat()
		}
		return nil
	})
	for len(responses) < len(logs) {
		responses = append(responses, err)
	}
	return responses
}

// sureToRun returns the leading entries that will reach the inner FSM, as it
// may see them.
func (b batching) sureToRun(logs []*raft.Log) (run []*raft.Log) {
	s := b.state
	room, taken := s.keyBound(), map[string]bool{}
	for _, l := range logs {
		if !marked(l) {
			run = append(run, l)
			continue
		}
		cmd := b.loneKeyedCommand(l)
		if cmd == nil || taken[string(cmd.Key)] {
			break
		}
		// A key that is not stored yet is judged alike whatever its fingerprint.
		if verdict, _ := s.keys.Judge(string(cmd.Key), [16]byte{}, room); verdict != dedup.Run {
			break
		}
		taken[string(cmd.Key)] = true
		room.Replies--
		room.Bytes -= dedup.KeyCost + wire.MaxLabel + 2*wire.MaxText + s.Settings.MaxMessageBytes
		run = append(run, unmarked(l))
	}
	return run
}

// loneKeyedCommand returns l's command if only its key could stop it, and l has
// nothing else.
func (b batching) loneKeyedCommand(l *raft.Log) *wire.Command {
	entry, err := wire.DecodeEntry(l.Extensions)
	if err != nil || !b.expects(entry) || len(entry.Records) != 1 {
		return nil
	}
	direct, ok := entry.Records[0].(*wire.Direct)
	if !ok || len(direct.Key) == 0 || direct.Refusal != wire.OK || direct.Deadline != 0 {
		return nil
	}
	return &direct.Command
}
