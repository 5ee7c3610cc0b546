// Package session answers one question: who may submit commands?
//
// To drop a client's retries, a state machine must remember which of its commands have run.
// It cannot remember every client for ever. But if it forgot one silently, that client's next
// retry would look new, and would run again. A session settles this. While it lives, each of
// its commands runs once. After it has ended, they are all refused.
//
// Keep a [Table] in your raft.FSM, and change it only from Apply:
//
//  1. A client picks a random ID, and puts a [Request] through the log. [Table.Open] answers
//     with an epoch: a number that no other session will ever have.
//  2. The client numbers its commands from 1, and sends each in a [Batch] until it has the
//     reply. [Table.Submit] runs those that are new, and returns the replies to all.
//  3. Now and then, end the sessions that [Table.Overdue] lists.
//
// Every replica must decide alike. So give each the same bounds, and take the time from the
// log, never from the node's own clock. Put what [Table.Rows] returns into your snapshots.
//
// Package ack has the client's half, and examples/ownfsm puts the two together.
//
// The package has no goroutine, lock, clock or I/O, and nothing in it is safe for
// concurrent use. Replies and cursors are shared and never copied, so do not modify one.
package session
