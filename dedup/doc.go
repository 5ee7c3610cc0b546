// Package dedup answers one question: has this command run before?
//
// A client that hears nothing cannot know whether its command was lost, or only the
// reply. So it sends the command again, and the log may come to hold it twice. The place to
// notice is the state machine: every replica sees the same log, and so a new leader knows
// all that the old one did.
//
// There are two ways to recognize a copy:
//
//   - By number. A client numbers its commands 1, 2, 3. Its [Window] remembers the last
//     number that has run, and the replies that the client may still ask for. That takes
//     little memory however long the client lives. Package session keeps one for each client.
//   - By key. The caller names the command, as with "charge order 17". [Keys] remembers each
//     name, and its reply, for a set time. That works across clients and their restarts.
//
// Both have a method Do, which runs a command unless it has run, and stores the reply.
// Call it from your raft.FSM's Apply, with the same bounds on every replica, and put
// [Window.Row], or each key of [Keys.All], into your snapshots.
//
// The package has no goroutine, lock, clock or I/O, and nothing in it is safe for
// concurrent use. Replies are shared and never copied, so do not modify one.
package dedup
