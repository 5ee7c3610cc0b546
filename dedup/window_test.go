package dedup_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/raftonce/raftonce/dedup"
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
			return dedup.Ran, nil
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
		for verdict := dedup.Ran; verdict <= dedup.Full; verdict++ {
			if !seen[verdict] {
				t.Errorf("no history from %d reached verdict %d", start, verdict)
			}
		}
	}
}

func runHistory(t *testing.T, rng *rand.Rand, start uint64, seen map[dedup.Verdict]bool) {
	w, m := dedup.NewWindow(dedup.WindowRow{Floor: start}), model{floor: start, last: start, replies: map[uint64][]byte{}}
	bound := dedup.Bound{Replies: 1 + rng.IntN(8), Bytes: 1 + rng.IntN(100)}
	for step := range 1000 {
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
			want, wantReply := m.judge(n, bound)
			if want == dedup.Ran {
				wantReply = bytes.Repeat([]byte{byte(step)}, rng.IntN(20))
				m.last, m.replies[n] = n, wantReply
			}
			ran := false
			reply, got := w.Do(n, bound, func() []byte {
				ran = true
				return wantReply
			})
			if got != want || ran != (want == dedup.Ran) || !bytes.Equal(reply, wantReply) {
				t.Fatalf("step %d: Do(%d) = %q, %v, and it ran: %t; want %q, %v", step, n, reply, got, ran, wantReply, want)
			}
			seen[got] = true
		}
		row := w.Row()
		if row.Floor != m.floor || !slices.EqualFunc(row.Replies, m.held(), bytes.Equal) {
			t.Fatalf("step %d: the window is %+v; want %q after %d", step, row, m.held(), m.floor)
		}
		if rng.IntN(16) == 0 {
			w = dedup.NewWindow(row)
		}
	}
	if m.last <= start+10 {
		t.Errorf("the history ended at %d, short of the boundary that it was to cross", m.last)
	}
}

func TestAWindowSharesNoListWithItsRows(t *testing.T) {
	given := dedup.WindowRow{Replies: [][]byte{[]byte("one"), []byte("two")}}
	w := dedup.NewWindow(given)
	taken := w.Row()
	w.Raise(2)
	for _, row := range []dedup.WindowRow{given, taken} {
		if got := string(bytes.Join(row.Replies, []byte(" "))); got != "one two" {
			t.Errorf("the replies have become %q", got)
		}
	}
}
