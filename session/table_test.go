package session_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/raftonce/raftonce/dedup"
	"github.com/raftonce/raftonce/session"
)

// life is what the model knows of a session. Ended ones stay in its list.
type life struct {
	id           [16]byte
	epoch        uint64
	ttl, renewed time.Duration
	ended        bool
}

// history does the same things to a table and to a plain list.
type history struct {
	*testing.T
	rng   *rand.Rand
	table *session.Table
	lives []*life
	start uint64
	now   time.Duration
	seen  map[string]bool
}

func TestTableAgreesWithAPlainList(t *testing.T) {
	for _, start := range []uint64{0, 1<<32 - 3} {
		seen := map[string]bool{}
		for seed := range uint64(50) {
			t.Run(fmt.Sprintf("from %d, seed %d", start, seed), func(t *testing.T) {
				h := &history{T: t, rng: rand.New(rand.NewPCG(seed, start)), table: rebuilt(t, session.Rows{LastEpoch: start}), start: start, seen: seen}
				actions := []func(){h.open, h.open, h.renew, h.renew, h.expire, h.rebuild}
				for range 300 {
					h.now += time.Duration(h.rng.IntN(3))
					actions[h.rng.IntN(len(actions))]()
					h.compareRows()
					if h.table.Len() != len(h.live()) || h.table.LastEpoch() != h.lastEpoch() {
						t.Fatalf("%d sessions through epoch %d; want %d through %d",
							h.table.Len(), h.table.LastEpoch(), len(h.live()), h.lastEpoch())
					}
				}
			})
		}
		for _, event := range []string{"repeated open", "full", "old epoch of a live ID", "expiry"} {
			if !seen[event] {
				t.Errorf("no history from %d had this: %s", start, event)
			}
		}
	}
}

func (h *history) lastEpoch() uint64 { return h.start + uint64(len(h.lives)) }

func (h *history) live() []*life {
	return slices.DeleteFunc(slices.Clone(h.lives), func(l *life) bool { return l.ended })
}

func (h *history) holder(id [16]byte) *life {
	for _, l := range h.live() {
		if l.id == id {
			return l
		}
	}
	return nil
}

func (h *history) compare(what string, got []session.Session, want []*life) {
	h.Helper()
	if len(got) != len(want) {
		h.Fatalf("at %d, %s gave %d sessions; want %d", h.now, what, len(got), len(want))
	}
	for i, s := range got {
		if (life{id: s.ID, epoch: s.Epoch, ttl: s.TTL, renewed: s.Renewed}) != *want[i] {
			h.Fatalf("at %d, %s gave %+v; want %+v", h.now, what, s, want[i])
		}
	}
}

func (h *history) open() {
	const limit = 4
	id, ttl := [16]byte{15: byte(h.rng.IntN(limit + 2))}, time.Duration(5+h.rng.IntN(20))
	got, err := h.table.Open(session.Request{ID: id, TTL: ttl}, h.now, limit)
	want := h.holder(id)
	if got.Repeat != (want != nil) {
		h.Fatalf("at %d, Open gave %+v", h.now, got)
	}
	switch {
	case want != nil:
		h.seen["repeated open"] = true
	case len(h.live()) == limit:
		h.seen["full"] = true
		if !errors.Is(err, session.ErrFull) {
			h.Fatalf("at %d, Open on a full table gave %+v, %v", h.now, got, err)
		}
		return
	default:
		want = &life{id: id, epoch: h.lastEpoch() + 1, ttl: ttl}
		h.lives = append(h.lives, want)
	}
	if err != nil {
		h.Fatalf("at %d, Open: %v", h.now, err)
	}
	want.renewed = h.now
	h.compare("Open", []session.Session{got.Session}, []*life{want})
}

func (h *history) renew() {
	if len(h.lives) == 0 {
		return
	}
	l := h.lives[max(0, len(h.lives)-1-h.rng.IntN(8))]
	renews := func(id [16]byte, epoch uint64) bool {
		_, err := h.table.Submit(session.Batch{ID: id, Epoch: epoch}, h.now, dedup.Bound{}, nil)
		return err == nil
	}
	if renews(l.id, l.epoch^1<<32) || renews([16]byte{0: 1}, l.epoch) {
		h.Fatalf("at %d, half of an identity renewed epoch %d", h.now, l.epoch)
	}
	if _, live := h.table.Get(l.epoch); live == l.ended || renews(l.id, l.epoch) == l.ended {
		h.Fatalf("at %d, the table is wrong about whether %+v lives", h.now, l)
	}
	if l.ended {
		h.seen["old epoch of a live ID"] = h.seen["old epoch of a live ID"] || h.holder(l.id) != nil
		return
	}
	if l.renewed = h.now; h.rng.IntN(5) == 0 {
		ended, _ := h.table.End(l.epoch)
		h.compare("End", []session.Session{ended}, []*life{l})
		l.ended = true
	}
}

func (h *history) compareRows() {
	var all []session.Session
	for _, row := range h.table.Rows().Sessions {
		all = append(all, row.Session)
	}
	h.compare("Rows", all, h.live())
}

func (h *history) expire() {
	want := slices.DeleteFunc(h.live(), func(l *life) bool { return h.now <= l.renewed+l.ttl })
	got := h.table.Overdue(h.now)
	h.compare("Overdue", got, want)
	for i, s := range got {
		h.seen["expiry"] = true
		h.table.End(s.Epoch)
		want[i].ended = true
	}
}

func (h *history) rebuild() { h.table = rebuilt(h.T, h.table.Rows()) }

// rebuilt does what reading a snapshot does.
func rebuilt(t *testing.T, rows session.Rows) *session.Table {
	table, err := session.NewTable(rows)
	if err != nil {
		t.Fatal(err)
	}
	return table
}
