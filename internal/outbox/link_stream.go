package outbox

import (
	"context"
	"errors"
	"fmt"
	"sort"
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

var (
	errNoMark = errors.New("the link has changed in the log")
	// errSkipped is no failure. The session must end, or it would go on sending what was skipped.
	errSkipped = errors.New("an operator has skipped a message")
)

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
		var acked <-chan struct{}
		switch {
		case len(s.batches) > 0:
			if acked = s.batches[0][len(s.batches[0])-1].pending.Done(); idle {
				silence.Reset(s.patience)
			}
		case s.halt != nil:
			return s.halt
		case s.fenced < fightFences:
			if s.health.noteUp(); s.patience > minPatience { // an outage has doubled it, and is over
				s.patience = minPatience
				silence.Reset(s.patience)
			}
		}
		var err error
		select {
		case <-acked:
			err = s.settle(len(s.batches[0]))
			silence.Reset(s.patience)
		case <-silence.C:
			err = s.checkSilence()
			silence.Reset(s.patience)
		case <-s.news:
		case <-kept:
			s.fenced = 0
		case <-s.hurry:
			err = errSkipped
		case <-s.session.Done():
			err = s.session.Err()
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// checkSilence is for when no batch has been settled for long. The receiver may only be slow. Or it
// may be gone, have a full backlog, or have been restored where the client does not look.
func (s *stream) checkSilence() error {
	if len(s.batches) == 0 {
		if lost := s.session.LostFor(); lost >= s.patience/2 {
			return fmt.Errorf("the receiver has been out of reach for %v", lost.Round(time.Second))
		}
		return nil
	}
	acked := sort.Search(len(s.batches[0]), func(i int) bool { return !s.batches[0][i].pending.IsDone() })
	if acked == 0 {
		return fmt.Errorf("the receiver has acked nothing for %v: %w", s.patience, context.DeadlineExceeded)
	}
	return s.settle(acked)
}

// fill sends what waits, as far as the session has credit. The first message goes alone: if it
// is refused, all behind it would be.
func (s *stream) fill(ctx context.Context) error {
	messages, batches := batchMessages, maxBatches
	if !s.proven {
		messages, batches = 1, 1
	}
	for len(s.batches) < batches {
		commands, bytes := s.session.Credit()
		if commands <= 0 || bytes <= 0 {
			return nil
		}
		lane := s.books.lane(s.lane, s.sent, min(messages, commands))
		switch {
		case lane.Link == nil || lane.Link.Receiver != s.cursor.Receiver:
			return errNoMark
		case len(lane.Effects) == 0:
			return nil
		}
		if err := s.send(ctx, lane.Effects, bytes); err != nil {
			return err
		}
	}
	return nil
}

// send sends a batch, which ends once it has so many bytes.
func (s *stream) send(ctx context.Context, effects []*wire.EffectItem, bytes int) (err error) {
	ctx, cancel := context.WithTimeout(ctx, s.patience) // a new leader may give less credit
	defer cancel()
	batch := make([]message, 0, len(effects))
	for _, effect := range effects {
		s.cursor.advance(effect.Position)
		m, next := message{effect: effect}, s.cursor.Append(s.spare[:0])
		cmd := wire.Command{Body: effect.Body, Expect: s.encoded, Cursor: next}
		if m.pending, err = s.session.Submit(ctx, &cmd); err != nil {
			err = notDelivered(effect, err)
			break
		}
		s.encoded, s.spare, s.sent, batch = next, s.encoded, effect.Number, append(batch, m)
		if bytes -= cmd.Room(); bytes <= 0 {
			break
		}
	}
	if len(batch) > 0 {
		s.batches = append(s.batches, batch)
	}
	return err
}

// settle takes the first n messages of the first batch, which have their results.
func (s *stream) settle(n int) error {
	batch := s.batches[0][:n]
	if s.batches[0] = s.batches[0][n:]; len(s.batches[0]) == 0 {
		queue.Pop(&s.batches)
	}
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
