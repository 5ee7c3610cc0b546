package outbox

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

func at(era, number uint64) wire.Position {
	return wire.Position{Era: era, Number: number, Emitted: int64(number)}
}

func laneOf(link wire.LinkItem, era uint64, waiting ...wire.Position) replica.Lane {
	lane := replica.Lane{Extent: replica.Extent{Link: &link}, Era: era}
	for _, p := range waiting {
		lane.Effects = append(lane.Effects, &wire.EffectItem{Position: p})
	}
	return lane
}

func TestWhatALinkMakesOfItsReceiversCursor(t *testing.T) {
	type eras = []wire.Position
	bound := wire.LinkItem{Delivered: at(1, 4), Left: at(1, 4)}
	var many eras
	for era := range uint64(wire.MaxEras) {
		many = append(many, at(10+era, 9))
	}
	for name, c := range map[string]struct {
		has  eras
		lane replica.Lane
		want comparison
		err  error
	}{
		"in step":                          {has: eras{at(1, 4)}, lane: laneOf(bound, 1, at(1, 6))},
		"acks were lost":                   {has: eras{at(1, 7)}, lane: laneOf(bound, 1, at(1, 6), at(1, 7), at(1, 9)), want: comparison{had: 2}},
		"skipped on its way":               {has: eras{at(1, 6)}, lane: laneOf(wire.LinkItem{Delivered: at(1, 4), Left: at(1, 7)}, 1, at(1, 9))},
		"receiver restored":                {has: eras{at(1, 3)}, lane: laneOf(bound, 1, at(1, 6)), err: errGoneBack},
		"sender restored":                  {has: eras{at(1, 8)}, lane: laneOf(bound, 2, at(1, 6), at(2, 7)), want: comparison{1, true}},
		"sender restored again":            {has: eras{at(1, 6), at(2, 9)}, lane: laneOf(bound, 3, at(1, 6), at(1, 7)), want: comparison{1, true}},
		"a restore nobody knew":            {has: eras{{Era: 1, Number: 6, Emitted: 99}}, lane: laneOf(bound, 1, at(1, 6)), err: errForked},
		"a copy writes too":                {has: eras{at(1, 4), at(2, 5)}, lane: laneOf(bound, 1), err: errForked},
		"an era may be forgotten":          {has: many, lane: laneOf(wire.LinkItem{}, 2, at(1, 1)), err: errTooOld},
		"skipped before a restore":         {has: eras{at(1, 4), at(2, 7)}, lane: laneOf(bound, 3, at(1, 5), at(2, 6), at(2, 7)), want: comparison{had: 3}},
		"the last era is forgotten":        {has: many, lane: laneOf(bound, 2), err: errTooOld},
		"reset, and then another receiver": {lane: laneOf(wire.LinkItem{Receiver: 5, Accepts: true}, 1), err: errOtherReceiver},
		"another sender":                   {lane: laneOf(wire.LinkItem{Sender: 5, Accepts: true}, 1), err: errOtherSender},
		"another receiver":                 {lane: laneOf(wire.LinkItem{Receiver: 5}, 1), err: errOtherReceiver},
		"reset": {
			has: eras{at(1, 8)}, lane: laneOf(wire.LinkItem{Accepts: true}, 1, at(1, 6), wire.Position{Era: 1, Number: 7, Emitted: 99}), want: comparison{had: 1},
		},
	} {
		got, err := (&cursor{wire.LinkCursor{Eras: c.has}}).compare(c.lane)
		if !errors.Is(err, c.err) || (err == nil && got != c.want) {
			t.Errorf("%s: got %+v and %v; want %+v and %v", name, got, err, c.want, c.err)
		}
	}
}

// The log's time stands still here, so only the eras tell the histories apart.
func TestSenderThatIsRestoredToAnyBackupSendsEachEffectOnce(t *testing.T) {
	type sender struct {
		link      wire.LinkItem
		era, last uint64
		waiting   []wire.Position
	}
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		s, eras, c, had := sender{era: 1}, uint64(1), new(cursor), map[wire.Position]bool{}
		backups := []sender{s}
		for range 100 {
			switch dice := r.IntN(10); {
			case dice < 4:
				s.last++
				s.waiting = append(slices.Clip(s.waiting), wire.Position{Era: s.era, Number: s.last})
			case dice < 6:
				backups = append(backups, s)
			case dice == 6 && eras < wire.MaxEras-1:
				eras++
				s = backups[r.IntN(len(backups))]
				s.era = eras
			default:
				found, err := c.compare(laneOf(s.link, s.era, s.waiting...))
				if err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				sent := found.had + r.IntN(len(s.waiting)-found.had+1)
				for i, p := range s.waiting[:sent] {
					if had[p] != (i < found.had) {
						t.Fatalf("seed %d: the receiver has had %+v: %t, and the sender believes the opposite", seed, p, had[p])
					}
					if had[p] = true; i >= found.had {
						c.advance(p)
					}
				}
				if acked := r.IntN(sent + 1); acked > 0 {
					s.link.Delivered, s.link.Left, s.waiting = s.waiting[acked-1], s.waiting[acked-1], s.waiting[acked:]
				}
			}
		}
	}
}
