package ack

// Queue numbers a session's commands from 1, and keeps each until its ack. A
// command carries a T, by which the caller knows whom to tell. The zero Queue
// is empty. It is not safe for concurrent use.
type Queue[T any] struct {
	floor   uint64     // every reply through this number has been received
	sent    uint64     // the highest number sent on this connection; at least floor
	exposed uint64     // the highest number ever sent; at least sent
	entries []entry[T] // for floor+1 onwards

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

// Sent is the highest number sent since the last Rewind.
func (q *Queue[T]) Sent() uint64 { return q.sent }

// Len is the number of commands without an ack.
func (q *Queue[T]) Len() int { return len(q.entries) }

// Bytes is the size of the commands without an ack.
func (q *Queue[T]) Bytes() int { return q.bytes }

// Push gives cmd the next number.
func (q *Queue[T]) Push(cmd []byte, waiter T) {
	q.entries = append(q.entries, entry[T]{cmd, waiter})
	q.bytes += len(cmd)
}

// Next returns the command after Sent and counts it as sent. It returns false
// if there is none, or if that many commands or bytes await an ack already.
func (q *Queue[T]) Next(commands, bytes int) ([]byte, bool) {
	n := int(q.sent - q.floor)
	if n == len(q.entries) || n >= commands || q.sentBytes >= bytes {
		return nil, false
	}
	cmd := q.entries[n].cmd
	q.sent++
	q.sentBytes += len(cmd)
	q.exposed = max(q.exposed, q.sent)
	return cmd, true
}

// Rewind makes Next start again from the floor.
func (q *Queue[T]) Rewind() { q.sent, q.sentBytes = q.floor, 0 }

// Ack removes command seq and returns its waiter. It returns false unless seq
// is the one after the floor, and has been sent.
func (q *Queue[T]) Ack(seq uint64) (waiter T, ok bool) {
	if seq != q.floor+1 || seq > q.exposed {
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

// Abandon gives up on every command, in order, and leaves the zero Queue. What
// decides each outcome is whether the command was ever sent, never what the
// last attempt heard: an earlier one may have committed.
func (q *Queue[T]) Abandon(cause error, settle func(waiter T, err error)) {
	unknown, notApplied := Unknown(cause), NotApplied(cause)
	for i, e := range q.entries {
		if q.floor+uint64(i) < q.exposed {
			settle(e.waiter, unknown)
		} else {
			settle(e.waiter, notApplied)
		}
	}
	*q = Queue[T]{}
}
