// Package dedup answers one question: has this command run before?
//
// It is pure: no goroutine, lock, clock or I/O. Nothing in it is safe for
// concurrent use. Replies are opaque here, and are never modified.
package dedup

import "slices"

// Verdict is what a [Window] makes of a sequence number, or [Keys] of a key.
type Verdict uint8

const (
	// Run means that the number is the next one: run the command, then Record its reply.
	Run Verdict = iota
	// Duplicate means that the command has run, and its reply is stored.
	Duplicate
	// Stale means that the command has run, and the client has said that it has the reply.
	Stale
	// Gap means that an earlier number is still undecided.
	Gap
	// Full means that the number is the next one, but must wait for the floor
	// to rise; or that there is no room for a new key.
	Full
	// Reused means that the key has run with another command.
	Reused
)

// Bound limits the replies that a [Window] or [Keys] holds.
// The size of a reply is known only after its command has run, so Bytes can be
// passed by one reply.
type Bound struct {
	Replies int
	Bytes   int
}

// Window remembers how far one session has got, and the replies that it may
// still ask for. The zero Window expects number 1.
type Window struct {
	floor   uint64   // the client has every reply through this number
	replies [][]byte // for floor+1 onwards; no higher number has been decided
	bytes   int      // the sum of the replies' lengths
}

// NewWindow returns a window that expects floor+1.
func NewWindow(floor uint64) Window { return Window{floor: floor} }

// Floor is the highest number whose reply has been freed.
func (w *Window) Floor() uint64 { return w.floor }

// Last is the highest number decided. Every lower one was decided too.
func (w *Window) Last() uint64 { return w.floor + uint64(len(w.replies)) }

// Replies returns the stored replies, oldest first, in a slice of their own.
func (w *Window) Replies() [][]byte { return slices.Clone(w.replies) }

// Judge returns the verdict on seq, with the stored reply if it is a Duplicate.
func (w *Window) Judge(seq uint64, bound Bound) (Verdict, []byte) {
	switch {
	case seq <= w.floor:
		return Stale, nil
	case seq <= w.Last():
		return Duplicate, w.replies[seq-w.floor-1]
	case seq > w.Last()+1:
		// Entry k can fail while k+1 commits. Only because gaps are refused
		// does "at or below the last number" mean "has run".
		return Gap, nil
	case len(w.replies) >= bound.Replies || w.bytes >= bound.Bytes:
		return Full, nil
	}
	return Run, nil
}

// Record decides the next number, and stores its reply.
func (w *Window) Record(reply []byte) {
	w.replies = append(w.replies, reply)
	w.bytes += len(reply)
}

// Raise frees the replies through floor; a lower floor changes nothing. It
// returns false if floor is above Last: the client has seen a history that
// this window has not, as after a backup is restored.
func (w *Window) Raise(floor uint64) bool {
	if floor > w.Last() {
		return false
	}
	for ; w.floor < floor; w.floor++ {
		w.bytes -= len(w.replies[0])
		w.replies[0] = nil
		w.replies = w.replies[1:]
	}
	if len(w.replies) == 0 {
		w.replies = nil // an idle session keeps no array
	}
	return true
}
