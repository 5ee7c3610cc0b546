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
//     reply. [Table.Submit] runs those that are new, and returns the replies to all. Each
//     Batch carries the client's Floor, which frees the replies that it has received.
//  3. About once a second, put an entry through the log at which you end the sessions that
//     [Table.Overdue] lists. An idle client stays alive by a Batch with no commands.
//
// Every replica must decide alike. So give each the same bounds, and put what [Table.Rows]
// returns into your snapshots.
//
// The argument now is a clock in your replicated state, which starts anywhere. Have the leader
// stamp each entry with its time since the one before, capped at a second or two, and add these up.
// A node's own clock would make replicas differ, and by wall time an outage would expire everyone.
//
// Bare hashicorp/raft has faults by which replicas can differ whatever their FSM does. So put
// its transport behind a transport.Guard.
//
// Package ack has the client's half, and examples/ownfsm puts the two together.
//
// The package has no goroutine, lock, clock or I/O, and nothing in it is safe for
// concurrent use. Replies and cursors are shared and never copied, so do not modify one.
package session
