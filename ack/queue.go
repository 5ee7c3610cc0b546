package ack

// Queue numbers a session's commands from 1, and keeps each until its ack. A command carries
// a T, by which the caller knows whom to tell. The zero Queue is empty. It is not safe for
// concurrent use.
//
// [Queue.Push] each command. Send what [Queue.Next] gives, along with the [Queue.Floor], and
// [Queue.Ack] each reply. After any failure, [Queue.Rewind], and send again. If the session
// ends, [Queue.Abandon] the rest.
type Queue[T any] struct {
	floor    uint64     // every reply through this number has been received
	sent     uint64     // the highest number sent since the last Rewind; at least floor
	everSent uint64     // the highest number ever sent; at least sent
	entries  []entry[T] // for floor+1 onwards
	array    []entry[T] // empty, at the start of the array that entries is in

	bytes     int // of all entries
	sentBytes int // of the entries through sent
}

type entry[T any] struct {
	cmd    []byte
	waiter T
}

// Floor is the highest number with all replies through it received.
func (q *Queue[T]) Floor() uint64 { return q.floor }

// Last is the highest number given out.
func (q *Queue[T]) Last() uint64 { return q.floor + uint64(len(q.entries)) }

// Len is the number of commands without an ack.
func (q *Queue[T]) Len() int { return len(q.entries) }

// Bytes is the size of the commands without an ack.
func (q *Queue[T]) Bytes() int { return q.bytes }

// Push gives cmd the next number, which is then Last. The queue keeps cmd, so do not modify it.
func (q *Queue[T]) Push(cmd []byte, waiter T) {
	if used := q.entries; len(used) == cap(used) {
		if len(used) >= cap(q.array)/2 {
			q.array = make([]entry[T], 0, 2*len(used)+2)
		}
		q.entries = append(q.array, used...) //nolint:gocritic // array stays empty.
		clear(used)
	}
	q.entries = append(q.entries, entry[T]{cmd, waiter})
	q.bytes += len(cmd)
}

// Next returns the first command that has not been sent since the last Rewind, with its number,
// and counts it as sent. It returns false if there is none, or if that many commands or
// bytes await an ack already: give it the bound of the session's window.
func (q *Queue[T]) Next(commands, bytes int) (seq uint64, cmd []byte, ok bool) {
	n := int(q.sent - q.floor)
	if n == len(q.entries) || n >= commands || q.sentBytes >= bytes {
		return 0, nil, false
	}
	cmd = q.entries[n].cmd
	q.sent++
	q.sentBytes += len(cmd)
	q.everSent = max(q.everSent, q.sent)
	return q.sent, cmd, true
}

// Rewind makes Next start again from the floor.
func (q *Queue[T]) Rewind() { q.sent, q.sentBytes = q.floor, 0 }

// Ack removes command seq and returns its waiter. It returns false, and changes nothing,
// unless seq is the one after the floor and has been sent. So a repeated ack does no harm.
func (q *Queue[T]) Ack(seq uint64) (waiter T, ok bool) {
	if seq != q.floor+1 || seq > q.everSent {
		return waiter, false
	}
	e := q.entries[0]
	q.entries[0] = entry[T]{}
	q.entries = q.entries[1:]
	q.floor = seq
	q.bytes -= len(e.cmd)
	if seq <= q.sent {
		q.sentBytes -= len(e.cmd)
	} else {
		q.sent = seq
	}
	return e.waiter, true
}

// Abandon gives up on every command, in order. What decides each outcome is whether the command
// was ever sent, never what the last attempt heard: an earlier one may have committed.
//
// The queue then numbers from 1 again, so it is for a new session only: in the old one, its
// commands would pass for retries. settle may Push commands for that new session.
func (q *Queue[T]) Abandon(cause error, settle func(waiter T, err error)) {
	old := *q
	*q = Queue[T]{}
	unknown, notApplied := Unknown(cause), NotApplied(cause)
	for i, e := range old.entries {
		if old.floor+uint64(i) < old.everSent {
			settle(e.waiter, unknown)
		} else {
			settle(e.waiter, notApplied)
		}
	}
}
