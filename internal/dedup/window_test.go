package dedup_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/raftonce/raftonce/internal/dedup"
)

// model keeps every reply for ever, and works out the rest on each call.
type model struct {
	floor, last uint64
	replies     map[uint64][]byte
}

func (m *model) held() (replies [][]byte) {
	for seq := m.floor + 1; seq <= m.last; seq++ {
		replies = append(replies, m.replies[seq])
	}
	return replies
}

func (m *model) judge(seq uint64, bound dedup.Bound) (dedup.Verdict, []byte) {
	if seq == m.last+1 {
		if held := m.held(); len(held) < bound.Replies && len(slices.Concat(held...)) < bound.Bytes {
			return dedup.Run, nil
		}
		return dedup.Full, nil
	}
	if seq > m.last {
		return dedup.Gap, nil
	}
	if seq > m.floor {
		return dedup.Duplicate, m.replies[seq]
	}
	return dedup.Stale, nil
}

func TestWindowAgreesWithAModelThatForgetsNothing(t *testing.T) {
	for _, start := range []uint64{0, 1<<32 - 10, 1<<63 - 10} {
		seen := map[dedup.Verdict]bool{}
		for seed := range uint64(50) {
			t.Run(fmt.Sprintf("from %d, seed %d", start, seed), func(t *testing.T) {
				runHistory(t, rand.New(rand.NewPCG(seed, start)), start, seen)
			})
		}
		for verdict := dedup.Run; verdict <= dedup.Full; verdict++ {
			if !seen[verdict] {
				t.Errorf("no history from %d reached verdict %d", start, verdict)
			}
		}
	}
}

func runHistory(t *testing.T, rng *rand.Rand, start uint64, seen map[dedup.Verdict]bool) {
	w, m := dedup.NewWindow(start), model{floor: start, last: start, replies: map[uint64][]byte{}}
	bound := dedup.Bound{Replies: 1 + rng.IntN(8), Bytes: 1 + rng.IntN(100)}
	for step := range 400 {
		near := m.last + 3 - rng.Uint64N(8)
		// A number that is 2^32 away looks right to any 32-bit arithmetic.
		n := []uint64{m.last + 1, m.last + 1, m.last, near, near, near + 1<<32, near - 1<<32, 0, math.MaxUint64}[rng.IntN(9)]
		if rng.IntN(3) == 0 {
			if got, want := w.Raise(n), n <= m.last; got != want {
				t.Fatalf("step %d: Raise(%d) = %t with last %d", step, n, got, m.last)
			} else if want {
				m.floor = max(m.floor, n)
			}
		} else {
			got, reply := w.Judge(n, bound)
			want, wantReply := m.judge(n, bound)
			if got != want || !bytes.Equal(reply, wantReply) {
				t.Fatalf("step %d: Judge(%d) = %d, %q; want %d, %q", step, n, got, reply, want, wantReply)
			}
			seen[got] = true
			if got == dedup.Run {
				m.last, m.replies[n] = n, bytes.Repeat([]byte{byte(step)}, rng.IntN(20))
				w.Record(m.replies[n])
			}
		}
		if w.Floor() != m.floor || w.Last() != m.last || !slices.EqualFunc(w.Replies(), m.held(), bytes.Equal) {
			t.Fatalf("step %d: the window is (%d, %d] with %q; want (%d, %d] with %q",
				step, w.Floor(), w.Last(), w.Replies(), m.floor, m.last, m.held())
		}
	}
	if w.Last() <= start+10 {
		t.Errorf("the history ended at %d, short of the boundary that it was to cross", w.Last())
	}
}

func TestRepliesTakenForASnapshotOutliveARisingFloor(t *testing.T) {
	var w dedup.Window
	w.Record([]byte("one"))
	w.Record([]byte("two"))
	taken := w.Replies()
	w.Raise(2)
	w.Record([]byte("three"))
	if got := string(bytes.Join(taken, []byte(" "))); got != "one two" {
		t.Errorf("the replies taken have become %q", got)
	}
}
