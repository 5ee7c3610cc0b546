// Package leader is what a node does while it leads: it gathers what clients send into raft
// entries, and acks after they have applied. It decides nothing: every verdict comes from the log.
//
// The [Server] follows raft, and starts a leadership each time that this node leads. There are
// two ways into the log, and both lead through that leadership's inbox:
//
//   - A session's batch. A conn reads it (conn.go), and keeps it in its intake until its turn
//     comes. If the leadership ends, it is dropped, and the client sends it again.
//   - A call (call.go): one record, whose caller is told what became of that one attempt.
//
// The committer takes what waits there into a draft. The appender gives that to raft as one
// entry, and hands out the verdicts once it has applied. A batch's verdict becomes its acks
// (batches.go).
package leader
