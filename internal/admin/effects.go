package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/raftonce/raftonce/internal/outbox"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// effects lists those of one lane.
func (s *Server) effects(ctx context.Context, lane string, after uint64) (page []Effect, err error) {
	if err := s.leader.Barrier(ctx); err != nil {
		return nil, err
	}
	waiting, describe := s.member.Machine.Lane(lane, after, maxPage), s.describer()
	for _, e := range waiting.Effects {
		front := replica.Front{EffectItem: e}
		if e.Number == waiting.Floor+1 {
			front.Waiting = waiting.Waiting
		}
		page = append(page, describe(front))
	}
	return page, nil
}

// fronts lists the first effect of each named lane.
func (s *Server) fronts(ctx context.Context, after uint64) (page []Effect, err error) {
	if err := s.leader.Barrier(ctx); err != nil {
		return nil, err
	}
	describe := s.describer()
	for _, front := range s.member.Machine.Fronts(after, maxPage) {
		page = append(page, describe(front))
	}
	return page, nil
}

// describer returns a function that adds what the outbox knows of an effect, if that is the first of its lane.
func (s *Server) describer() func(replica.Front) Effect {
	o, now, links := s.leader.Outbox(), logTime(s.member.Machine.Progress()), map[string]outbox.LinkStatus{}
	if o != nil {
		for _, link := range o.Links() {
			links[link.Lane] = link
		}
	}
	return func(e replica.Front) Effect {
		d := Effect{
			ID: e.ID(), Number: e.Number, Emitted: time.Unix(0, e.Emitted).UTC(), Service: e.Service, Body: start(e.Body), Bytes: len(e.Body),
			Lane: e.Lane, RawLane: unlessText(e.Lane), Waiting: e.Waiting,
		}
		if d.Age = now.Sub(d.Emitted); e.Waiting == 0 || o == nil {
			return d
		}
		if link, isLink := links[e.Lane]; isLink {
			d.Attempts, d.LastError = link.Failures, string(start([]byte(link.Problem)))
		} else if turn := o.Turn(e.Lane); turn != nil && turn.ID == d.ID {
			d.Attempts, d.LastError = turn.Attempts, turn.LastError
		}
		return d
	}
}

// logTime is about what an entry would have now.
func logTime(p replica.Progress) time.Time { return time.Unix(0, max(p.Now, time.Now().UnixNano())) }

// skip takes only the oldest effect of a lane, because the record finishes all before it too.
func (s *Server) skip(ctx context.Context, id string) error {
	if err := s.leader.Barrier(ctx); err != nil {
		return err
	}
	plain, fronts := s.member.Machine.Lane("", 0, 1).Effects, s.member.Machine.Fronts(0, math.MaxInt)
	switch i := slices.IndexFunc(fronts, func(f replica.Front) bool { return f.ID() == id }); {
	case i >= 0:
		return s.skipAll(ctx, fronts[i].EffectItem)
	case len(plain) > 0 && plain[0].ID() == id:
		return s.skipAll(ctx, plain[0])
	case len(fronts) > 0:
		return errors.New("only the oldest waiting effect of a lane can be skipped, and no lane starts with that one")
	case len(plain) > 0:
		return fmt.Errorf("only the oldest waiting effect can be skipped, and that is %s", plain[0].ID())
	}
	return errors.New("no effect is waiting")
}

// skipLane leaves what is emitted meanwhile.
func (s *Server) skipLane(ctx context.Context, lane string) error {
	if err := s.leader.Barrier(ctx); err != nil {
		return err
	}
	all := s.member.Machine.Lane(lane, 0, math.MaxInt).Effects
	if lane == "" || len(all) == 0 {
		return fmt.Errorf("no effect is waiting in a lane %q", lane)
	}
	return s.skipAll(ctx, all...)
}

// skipAll takes the first effects of one lane.
func (s *Server) skipAll(ctx context.Context, effects ...*wire.EffectItem) error {
	first, last := effects[0], effects[len(effects)-1]
	record := &wire.Handled{Lane: last.Lane, Position: last.Position, Floor: first.Number - 1}
	verdict, err := s.leader.Order(ctx, record.InFormat(s.member.Machine.Progress().Versions.Format))
	if err == nil && verdict.NotFound {
		err = errors.New("it has been handled meanwhile, or the state was restored")
	}
	return err
}
