package leader

import (
	"errors"
	"fmt"

	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/wire"
)

// screen puts a stand-in in place of each command that the leader will not take.
func (s *Server) screen(batch *wire.Batch) {
	var screened wire.Commands
	for i, cmd := range batch.Commands.All() {
		status, err := s.check(&cmd)
		if err == nil && screened.Len() == 0 {
			continue
		}
		if screened.Len() == 0 {
			screened, _ = batch.Commands.Cut(i)
		}
		if err != nil {
			cmd = wire.Command{Refusal: status, Body: outcome.Because(status, err).Body, Cursor: cmd.Cursor}
		}
		screened.Add(cmd.Encode())
	}
	if screened.Len() > 0 {
		batch.Commands = screened
	}
}

func (s *Server) check(cmd *wire.Command) (wire.Status, error) {
	switch limit := s.Settings.MaxMessageBytes; {
	case len(cmd.Body) > limit:
		return wire.RefusedTooLarge, outcome.TooLarge("a command", len(cmd.Body), limit)
	case cmd.Refusal != wire.OK:
		return wire.Rejected, errors.New("only a leader may mark a command as refused")
	case s.Check != nil && cmd.Op == wire.Apply:
		if err := s.callCheck(cmd.Body); err != nil {
			return wire.Rejected, fmt.Errorf("%w: %w", outcome.ErrRejected, err)
		}
	}
	return wire.OK, nil
}

func (s *Server) callCheck(body []byte) (err error) {
	defer recoverInto(&err) // or one command could bring down leader after leader
	return s.Check(body)
}
