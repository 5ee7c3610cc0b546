package ack

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/hashicorp/raft"
)

// command is what the model knows of one that has no ack.
type command struct {
	seq      uint64
	body     []byte
	sent     bool // on this connection
	everSent bool
}

// history does the same things to a queue and to a plain list. A waiter is its
// command's number.
type history struct {
	*testing.T
	rng     *rand.Rand
	queue   Queue[uint64]
	floor   uint64
	waiting []*command
	seen    map[string]bool
}

func TestQueueAgreesWithAPlainList(t *testing.T) {
	for _, start := range []uint64{0, 1<<32 - 5} {
		seen := map[string]bool{}
		for seed := range uint64(100) {
			t.Run(fmt.Sprintf("from %d, seed %d", start, seed), func(t *testing.T) {
				h := &history{T: t, rng: rand.New(rand.NewPCG(seed, start)), floor: start, seen: seen}
				h.queue = Queue[uint64]{floor: start, sent: start, everSent: start}
				actions := []func(){h.push, h.push, h.next, h.next, h.next, h.next, h.ack, h.ack, h.ack, h.rewind}
				for range 400 {
					actions[h.rng.IntN(len(actions))]()
					h.compare()
				}
				if h.floor <= start+5 {
					t.Errorf("the history ended at %d, short of the boundary that it was to cross", h.floor)
				}
				h.abandon()
			})
		}
		for _, event := range []string{"no credit", "ack before the resend", "ack of the unsent", "abandoned after a rewind", "abandoned unsent"} {
			if !seen[event] {
				t.Errorf("no history from %d had this: %s", start, event)
			}
		}
	}
}

func (h *history) inFlight() (commands, size int) {
	for _, c := range h.waiting {
		if c.sent {
			commands, size = commands+1, size+len(c.body)
		}
	}
	return commands, size
}

func (h *history) compare() {
	size := 0
	for _, c := range h.waiting {
		size += len(c.body)
	}
	sent, _ := h.inFlight()
	q, n := &h.queue, uint64(len(h.waiting))
	got := [...]uint64{q.Floor(), q.sent, q.Last(), uint64(q.Len()), uint64(q.Bytes())}
	if want := [...]uint64{h.floor, h.floor + uint64(sent), h.floor + n, n, uint64(size)}; got != want {
		h.Fatalf("Floor, Sent, Last, Len and Bytes are %d; want %d", got, want)
	}
}

func (h *history) push() {
	seq := h.floor + uint64(len(h.waiting)) + 1
	c := &command{seq: seq, body: bytes.Repeat([]byte{byte(seq)}, h.rng.IntN(10))}
	h.waiting = append(h.waiting, c)
	h.queue.Push(c.body, seq)
}

func (h *history) next() {
	maxCommands, maxBytes := 1+h.rng.IntN(6), 1+h.rng.IntN(30)
	sent, size := h.inFlight()
	credit := sent < maxCommands && size < maxBytes
	seq, body, ok := h.queue.Next(maxCommands, maxBytes)
	if ok != (credit && sent < len(h.waiting)) {
		h.Fatalf("Next(%d, %d) = %t, with %d of %d commands sent, in %d bytes", maxCommands, maxBytes, ok, sent, len(h.waiting), size)
	}
	if !credit {
		h.seen["no credit"] = true
	}
	if ok {
		c := h.waiting[sent]
		c.sent, c.everSent = true, true
		if seq != c.seq || !bytes.Equal(body, c.body) {
			h.Fatalf("Next gave %q as number %d; want %q as %d", body, seq, c.body, c.seq)
		}
	}
}

func (h *history) ack() {
	seq := h.floor + []uint64{1, 1, 1, 1, 0, 2, 1<<32 + 1}[h.rng.IntN(7)]
	first := len(h.waiting) > 0 && h.waiting[0].seq == seq
	waiter, ok := h.queue.Ack(seq)
	if ok != (first && h.waiting[0].everSent) || (ok && waiter != seq) {
		h.Fatalf("Ack(%d) = %d, %t at floor %d", seq, waiter, ok, h.floor)
	}
	if first && !ok {
		h.seen["ack of the unsent"] = true
	}
	if ok {
		if !h.waiting[0].sent {
			h.seen["ack before the resend"] = true
		}
		h.floor, h.waiting = seq, h.waiting[1:]
	}
}

func (h *history) rewind() {
	h.queue.Rewind()
	for _, c := range h.waiting {
		c.sent = false
	}
}

func (h *history) abandon() {
	cause := errors.New("the session ended")
	h.queue.Abandon(cause, func(waiter uint64, err error) {
		c := h.waiting[0]
		h.waiting = h.waiting[1:]
		if waiter != c.seq || !errors.Is(err, cause) ||
			errors.Is(err, ErrUnknownOutcome) != c.everSent || errors.Is(err, ErrNotApplied) == c.everSent {
			h.Fatalf("Abandon settled %d with %q; the next was %+v", waiter, err, c)
		}
		if !c.everSent {
			h.seen["abandoned unsent"] = true
		} else if !c.sent {
			h.seen["abandoned after a rewind"] = true
		}
	})
	if len(h.waiting) > 0 {
		h.Fatalf("Abandon left %d commands unsettled", len(h.waiting))
	}
	h.floor = 0
	h.compare()
}

func TestLastAttemptsErrorAsTheCauseDoesNotMakeASentCommandNotApplied(t *testing.T) {
	last := Classify(raft.ErrNotLeader)
	for _, cause := range []error{last, fmt.Errorf("node b: %w", last)} {
		var q Queue[int]
		q.Push(nil, 0)
		q.Next(1, 1)
		var got error
		q.Abandon(cause, func(_ int, err error) { got = err })
		if errors.Is(got, ErrNotApplied) || !errors.Is(got, ErrUnknownOutcome) || !errors.Is(got, raft.ErrNotLeader) {
			t.Errorf("with the cause %q, the outcome is %q", cause, got)
		}
	}
}

func TestCommandThatIsPushedAgainWhileTheQueueIsAbandonedIsKept(t *testing.T) {
	var q Queue[string]
	q.Push([]byte("pay"), "pay")
	q.Abandon(errors.New("the session has ended"), func(cmd string, _ error) { q.Push([]byte(cmd), cmd) })
	if seq, cmd, _ := q.Next(1, 1); seq != 1 || string(cmd) != "pay" {
		t.Errorf("the new session's first command is %q, with number %d", cmd, seq)
	}
}
