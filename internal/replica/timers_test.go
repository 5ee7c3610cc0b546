package replica_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/wire"
)

// emitter is a node whose service does whatever the test says next.
type emitter struct {
	*node
	next     func(c *fsm.Context)
	arrived  []string // offers and timers
	onArrive func(c *fsm.Context, msg string)
}

func newEmitter(t *testing.T) *emitter {
	e := new(emitter)
	e.node = newNode(t, &list{apply: func(c *fsm.Context, cmd []byte) ([]byte, error) {
		if c.Origin().Kind == fsm.FromNode {
			e.next(c)
		} else if e.arrived = append(e.arrived, string(cmd)); e.onArrive != nil {
			e.onArrive(c, string(cmd))
		}
		return nil, nil
	}})
	return e
}

func (e *emitter) do(next func(c *fsm.Context)) {
	e.next = next
	e.commit(new(wire.Direct))
}

// expectAt commits an entry with this time, and compares what has arrived since the last call.
func (e *emitter) expectAt(wall int64, want ...string) {
	e.t.Helper()
	e.commitEntry(wire.Entry{Wall: wall})
	if !slices.Equal(e.arrived, want) {
		e.t.Fatalf("by entry %d, %.200q arrived; want %.200q", e.index, strings.Join(e.arrived, " "), strings.Join(want, " "))
	}
	e.arrived = nil
}

func TestTimersAgreeWithASortedList(t *testing.T) {
	type timer struct {
		key, msg string
		at       int64
	}
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			e, rng := newEmitter(t), rand.New(rand.NewPCG(seed, 0))
			var model []timer
			for now := int64(1); now < 200; now++ {
				e.do(func(c *fsm.Context) {
					for range rng.IntN(8) {
						set := timer{fmt.Sprint(rng.IntN(30)), fmt.Sprint(rng.Uint32()), now - 3 + rng.Int64N(20)}
						before := len(model)
						model = slices.DeleteFunc(model, func(old timer) bool { return old.key == set.key })
						if rng.IntN(4) > 0 {
							c.Schedule(set.key, time.Unix(0, set.at), []byte(set.msg))
							model = append(model, set)
						} else if was := c.Cancel(set.key); was != (len(model) < before) {
							t.Errorf("at %d, Cancel(%q) returned %t", now, set.key, was)
						}
					}
				})
				if rng.IntN(10) == 0 {
					e.load(e.save())
				}
				slices.SortStableFunc(model, func(a, b timer) int { return cmp.Compare(a.at, b.at) })
				if p := e.Progress(); p.Timers != len(model) || (len(model) > 0 && p.Due != model[0].at) {
					t.Fatalf("at %d there are %d timers, the first for %d; want %v", now, p.Timers, p.Due, model)
				}
				var due []string
				for ; len(model) > 0 && model[0].at <= now; model = model[1:] {
					due = append(due, model[0].msg)
				}
				e.expectAt(now, due...)
			}
		})
	}
}

func TestATimerCanStopOrMoveAnotherThatIsDueInTheSameEntry(t *testing.T) {
	e := newEmitter(t)
	e.do(func(c *fsm.Context) {
		for _, key := range []string{"first", "cancelled", "moved", "last"} {
			c.Schedule(key, time.Unix(0, 10), []byte(key))
		}
	})
	e.onArrive = func(c *fsm.Context, msg string) {
		if msg != "first" {
			return
		}
		if c.Cancel("first") || !c.Cancel("cancelled") {
			t.Error("Cancel found the timer that is firing, or missed one that is yet to")
		}
		c.Schedule("moved", time.Unix(0, 5), []byte("moved back"))
	}
	e.expectAt(9)
	e.expectAt(10, "first", "last")
	e.expectAt(10, "moved back")
	e.expectAt(100)
}

func TestAFloodOfTimersFiresInOrderOverSeveralEntries(t *testing.T) {
	const bound = 4096
	e := newEmitter(t)
	var msgs []string
	e.do(func(c *fsm.Context) {
		for i := range 2*bound + 1 {
			msgs = append(msgs, fmt.Sprint(i))
			c.Schedule(msgs[i], time.Unix(0, 1), []byte(msgs[i]))
		}
	})
	for part := range slices.Chunk(msgs, bound) {
		e.expectAt(1, part...)
	}
}

func TestATimerMayBeSetForAnyTime(t *testing.T) {
	e := newEmitter(t)
	e.do(func(c *fsm.Context) {
		c.Schedule("never", time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC), []byte("never"))
		c.Schedule("1960", time.Date(1960, 1, 1, 0, 0, 0, 0, time.UTC), []byte("1960"))
		c.Schedule("", time.Time{}, []byte("zero"))
	})
	e.load(e.save())
	e.expectAt(0, "zero", "1960")
	e.expectAt(math.MaxInt64 - 1)
}

func TestTimersAndOffersWaitWhileEffectsClogTheState(t *testing.T) {
	e := newEmitter(t)
	e.do(func(c *fsm.Context) {
		c.Schedule("key", c.Now(), []byte("timer"))
		c.Offer([]byte("offer"))
		for range 10 {
			c.Effect(nil)
		}
	})
	e.expectAt(1)
	if due := e.Progress().Due; due != math.MaxInt64 {
		t.Errorf("a delivery is said to be due at %d, so a leader would append in vain", due)
	}
	e.commit(&wire.Finished{Through: 8}, &wire.Finished{Through: 8}, &wire.Finished{Through: 3})
	if effects := e.Lane("", 0, 100).Effects; len(effects) != 2 || effects[0].Number != 9 {
		t.Fatalf("%d effects wait; want numbers 9 and 10", len(effects))
	}
	e.expectAt(2, "offer", "timer")
}
