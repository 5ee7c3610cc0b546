package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/client"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
)

// These bound the messages that await an ack, as does the window of the link's session.
const (
	batchMessages = 512
	maxBatches    = 16
)

var errNoMark = errors.New("the link has changed in the log")

// stream sends a lane on one session, without waiting for acks. It belongs to its link's goroutine.
type stream struct {
	*link
	session *client.Client
	cursor  *cursor // as it will be when all that was sent has applied
	encoded []byte  // the same
	spare   []byte
	sent    uint64 // the last number
	batches [][]message
	proven  bool  // a message has had its ack
	halt    error // why no more are sent; it ends the stream once those have their acks
}

// message is an effect on its way.
type message struct {
	effect  *wire.EffectItem
	pending *client.Pending
}

// run returns why the stream has ended.
func (s *stream) run(ctx context.Context) error {
	silence := time.NewTimer(s.patience)
	defer silence.Stop()
	kept := time.After(fightOver)
	for {
		idle := len(s.batches) == 0
		if s.halt == nil {
			s.halt = s.fill(ctx)
		}
		if s.halt != nil && len(s.batches) == 0 {
			return s.halt
		}
		var acked <-chan struct{}
		if len(s.batches) == 0 {
			if silence.Stop(); s.fenced < fightFences {
				s.health.noteUp()
			}
		} else if acked = s.batches[0][len(s.batches[0])-1].pending.Done(); idle {
			silence.Reset(s.patience)
		}
		select {
		case <-acked:
			if err := s.settle(queue.Pop(&s.batches)); err != nil {
				return err
			}
			silence.Reset(s.patience)
		case <-s.news:
		case <-kept:
			s.fenced = 0
		case <-silence.C:
			// Its backlog may be full, or it may have been restored where the client does not look.
			return fmt.Errorf("the receiver has acked nothing for %v: %w", s.patience, context.DeadlineExceeded)
		case <-s.session.Done():
			return s.session.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// fill sends what waits. The first message goes alone: if it is refused, all behind it would be.
func (s *stream) fill(ctx context.Context) error {
	messages, batches := batchMessages, maxBatches
	if !s.proven {
		messages, batches = 1, 1
	}
	for len(s.batches) < batches {
		lane := s.books.lane(s.lane, s.sent, messages)
		switch {
		case lane.Link == nil || lane.Link.Receiver != s.cursor.Receiver:
			return errNoMark
		case len(lane.Effects) == 0:
			return nil
		}
		if err := s.send(ctx, lane.Effects); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) send(ctx context.Context, effects []*wire.EffectItem) (err error) {
	ctx, cancel := context.WithTimeout(ctx, s.patience)
	defer cancel()
	batch := make([]message, 0, len(effects))
	for _, effect := range effects {
		s.cursor.advance(effect.Position)
		m, next := message{effect: effect}, s.cursor.Append(s.spare[:0])
		if m.pending, err = s.session.Submit(ctx, &wire.Command{Body: effect.Body, Expect: s.encoded, Cursor: next}); err != nil {
			err = notDelivered(effect, err)
			break
		}
		s.encoded, s.spare, s.sent, batch = next, s.encoded, effect.Number, append(batch, m)
	}
	if len(batch) > 0 {
		s.batches = append(s.batches, batch)
	}
	return err
}

// settle takes a batch whose last message is settled, and so all of them.
func (s *stream) settle(batch []message) error {
	for _, m := range batch {
		_, err := m.pending.Result()
		if err == nil {
			continue
		}
		if !errors.As(err, new(*ack.ServiceError)) {
			return notDelivered(m.effect, err) // the next session's cursor will tell of those before it
		}
		s.health.noteServiceError(err)
		s.courier.noteFailure("a link's receiver has applied a message, and its service returned an error", "lane", s.lane, "effect", m.effect.ID(), "error", err)
	}
	last := batch[len(batch)-1].effect
	s.books.Finish(s.lane, &wire.Handled{Lane: s.lane, Position: last.Position, Outcome: wire.Delivered}, nil)
	s.proven, s.patience, s.fenced = true, minPatience, 0
	s.health.noteUp()
	return nil
}

func notDelivered(effect *wire.EffectItem, err error) error {
	if errors.Is(err, wire.ErrRejected) || errors.Is(err, wire.ErrTooLarge) {
		return fmt.Errorf("the receiver refuses effect %s, and the others wait behind it; mend that, or give up on it with `raftonce effects skip %[1]s`: %w", effect.ID(), err)
	}
	return err
}
