package leader

import (
	"errors"
	"fmt"

	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/wire"
)

// checkedTogether bounds the commands that wait for each other's Check, and so the
// checks that are wasted when a connection ends or rewinds.
const checkedTogether = 32

// screenBatches runs beside the reader while batches wait for the user's Check, so
// that a slow one holds up no ping and no floor.
func (c *conn) screenBatches() {
	t := c.term
	t.mu.Lock()
	defer t.mu.Unlock()
	for c.screened < len(c.batches) {
		batch := c.batches[c.screened]
		t.mu.Unlock()
		commands, whole := c.screen(batch.Commands)
		t.mu.Lock()
		if !whole {
			break
		}
		if c.screened < len(c.batches) && c.batches[c.screened] == batch { // or else it was dropped meanwhile
			c.queuedBytes += commands.Size() - batch.Commands.Size()
			batch.Commands = commands
			c.passBatch()
		}
	}
	c.screening = false
}

// screen puts a stand-in in place of each command that the leader will not take.
// It gives up if the connection ends.
func (c *conn) screen(commands wire.Commands) (_ wire.Commands, whole bool) {
	var screened wire.Commands
	for i, cmd := range commands.All() {
		if c.term.Check != nil && c.out.isFinished() {
			return wire.Commands{}, false
		}
		status, err := c.term.check(&cmd)
		if err == nil && screened.Len() == 0 {
			continue
		}
		if screened.Len() == 0 {
			screened, _ = commands.Cut(i)
		}
		if err != nil {
			cmd = wire.Command{Refusal: status, Body: outcome.Because(status, err).Body, Cursor: cmd.Cursor}
		}
		screened.Add(cmd.Encode())
	}
	if screened.Len() == 0 {
		return commands, true
	}
	return screened, true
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
