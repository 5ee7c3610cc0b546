package dedup

import "slices"

// Window remembers how far one client has got, and the replies that it may still ask for.
// The zero Window expects number 1.
//
// Give each command to [Window.Do]. The client says, along with its commands, through which
// number it has every reply. Give that floor to [Window.Raise], which makes room.
type Window struct {
	floor   uint64   // the client has every reply through this number
	replies [][]byte // for floor+1 onwards; no higher number has run
	bytes   int      // what the replies count for
	size    Size
}

// WindowRow is all that a [Window] holds, for a snapshot.
type WindowRow struct {
	Floor   uint64
	Replies [][]byte // for Floor+1 onwards
}

// NewWindow is the inverse of [Window.Row].
func NewWindow(row WindowRow) *Window {
	w := &Window{floor: row.Floor}
	for _, reply := range row.Replies {
		w.store(reply)
	}
	return w
}

// Row returns what the window holds now. Later calls of its methods leave that as it is.
func (w *Window) Row() WindowRow { return WindowRow{w.floor, slices.Clone(w.replies)} }

// SizeBy has replies count for what size says, those that are stored too.
func (w *Window) SizeBy(size Size) {
	w.size, w.bytes = size, 0
	for _, reply := range w.replies {
		w.bytes += size.of(reply)
	}
}

func (w *Window) last() uint64 { return w.floor + uint64(len(w.replies)) }

// Do calls run if seq is the next number, and keeps the reply. The verdict is [Ran] or
// [Duplicate], with a reply, or else [Stale], [Gap] or [Full]. run must not use the window.
func (w *Window) Do(seq uint64, bound Bound, run func() (reply []byte)) ([]byte, Verdict) {
	switch {
	case seq <= w.floor:
		return nil, Stale
	case seq <= w.last():
		return w.replies[seq-w.floor-1], Duplicate
	case seq > w.last()+1:
		// Entry k can fail while k+1 commits. Only because gaps are refused
		// does "at or below the last number" mean "has run".
		return nil, Gap
	case !bound.hasRoom(len(w.replies), w.bytes):
		return nil, Full
	}
	reply := run()
	w.store(reply)
	return reply, Ran
}

func (w *Window) store(reply []byte) {
	w.replies = append(w.replies, reply)
	w.bytes += w.size.of(reply)
}

// Raise frees the replies through floor; a lower floor changes nothing. It returns false,
// and frees nothing, if that number has not run: the client has seen a history that this
// window has not, as after a backup is restored.
func (w *Window) Raise(floor uint64) (ok bool) {
	if floor > w.last() {
		return false
	}
	if len(w.replies) < cap(w.replies)/16 || len(w.replies) == 0 {
		w.replies = append([][]byte(nil), w.replies...) // a burst is over, and an idle client keeps no array
	}
	if floor <= w.floor {
		return true
	}
	freed := int(floor - w.floor)
	for _, reply := range w.replies[:freed] {
		w.bytes -= w.size.of(reply)
	}
	if w.floor = floor; freed >= len(w.replies)-freed {
		w.replies = slices.Delete(w.replies, 0, freed) // few are moved, and the array serves again
	} else {
		clear(w.replies[:freed])
		w.replies = w.replies[freed:]
	}
	return true
}
