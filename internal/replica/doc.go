// Package replica is the state machine that every node runs. Its state is a function of
// the log alone.
//
// A [Machine] is the raft.FSM. It gives each entry to an adapter, of which there is one for
// each kind of user's state machine: a service (service.go), and a wrapped FSM (wrapper.go).
// Either may keep its state on disk (durable.go), and ours with it as rows (database.go).
// The adapter decodes the entry, and the judge (judge.go) gives each record its [Verdict].
// That is where a retry is dropped: commands.go puts each batch through package session,
// and each key through package dedup. What a service emits waits in the state (state.go).
package replica
