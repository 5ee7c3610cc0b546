package leader

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/wire"
)

// take screens a batch, and queues it. The client's pings wait unread meanwhile, so
// under a slow Check it goes in parts, and the session is kept alive between them.
func (c *conn) take(batch *wire.Batch) error {
	if c.term.Check == nil {
		c.term.screen(batch, func() bool { return false })
		return c.queue(batch)
	}
	for stint := c.welcome.Patience / 4; ; {
		start := time.Now()
		rest := c.term.screen(batch, func() bool { return c.unread+time.Since(start) >= stint })
		c.unread += time.Since(start)
		if err := c.queue(batch); err != nil || rest == nil {
			return err
		}
		select {
		case <-c.out.done:
			return net.ErrClosed
		default:
		}
		c.keepAlive(rest.Floor, rest.Events)
		batch = rest
	}
}

// screen puts a stand-in in place of each command that the leader will not take.
// If told to stop after a command, it cuts the batch there, and returns the rest.
func (s *Server) screen(batch *wire.Batch, stop func() bool) (rest *wire.Batch) {
	var screened wire.Commands // empty until the first stand-in
	for i, cmd := range batch.Commands.All() {
		if status, err := s.check(&cmd); err != nil {
			if screened.Len() == 0 {
				screened, _ = batch.Commands.Cut(i)
			}
			standIn := wire.Command{Refusal: status, Body: outcome.Because(status, err).Body, Cursor: cmd.Cursor}
			screened.Add(standIn.Encode())
		} else if screened.Len() > 0 {
			screened.Add(cmd.Encode())
		}
		if stop() {
			rest = &wire.Batch{Floor: batch.Floor, Events: batch.Events, First: batch.First + uint64(i+1)}
			batch.Commands, rest.Commands = batch.Commands.Cut(i + 1)
			break
		}
	}
	if screened.Len() > 0 {
		batch.Commands = screened
	}
	return rest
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
