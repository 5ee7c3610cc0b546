package replica

import (
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// Kind is what the rest of a node must know of the kind of state machine that it runs.
// It is safe for concurrent use.
type Kind interface {
	Traits() Traits
	// Encode returns e as an entry for raft. size is about how many bytes that will take.
	Encode(e *wire.Entry, size int) (raft.Log, error)
	// Plain returns a record as an entry with nothing of ours in it, if it needs no more.
	Plain(record wire.Record) (_ raft.Log, ok bool)
	// Enabled reports whether entries that are not plain may be written.
	Enabled() bool
	// Enabling returns the record which brings that about, or nil if none is ever needed.
	Enabling(settings wire.Settings) wire.Record
	// Response returns what the caller of a Direct record sees of its decision.
	Response(d *Decision, keyed bool) (any, error)
}

// Traits are the figures that follow from how a kind of state machine uses the log.
type Traits struct {
	// EntryCommands is the most commands that an entry may hold.
	EntryCommands int
	// LateStep is the longest step whose entry another may overtake on the way to raft.
	LateStep time.Duration
	// MaxLag is how many entries a node may be behind, and still count as caught up.
	MaxLag uint64
	// SnapshotBytes is how far a user's own raft may let the log grow before we have it
	// take a snapshot. It is 0 where raft's own count of entries serves.
	SnapshotBytes int

	commitsAtOnce bool // its database has each entry before raft gets the response
}

// An adapter runs one kind of state machine. Its methods are called with the machine's lock held.
type adapter interface {
	Kind
	// apply returns raft's response to a committed entry. An error stops the machine.
	apply(j *judge, l *raft.Log) (response any, err error)
	query(call *Invocation, query []byte) ([]byte, error)
	// snapshot may leave out a state that is on disk, if stub is set.
	snapshot(library *state, turns *storage.Turns, stub bool) (raft.FSMSnapshot, error)
	// restore gives the user's state machine its part of a snapshot, and returns the library's.
	restore(source io.ReadCloser) (*state, error)
	// took is told of a state that has come from a snapshot, or from rows.
	took(s *state)
}

// A runner is the user's state machine as the judge sees it, during one entry.
type runner interface {
	// run runs a new command, an offer or a timer. It returns the reply to store, and
	// any response that only a caller in this process can be given.
	run(call *Invocation, body []byte) (reply wire.Reply, response any)
	// observe tells of a session that has ended, or has opened if ended is 0.
	observe(call *Invocation, name string, ended wire.Reason)
	// versionRaised tells of the switch to a higher service version.
	versionRaised(call *Invocation, from uint64)
	// now returns the log's time at e, given that at the entry before.
	now(before int64, e *wire.Entry) int64
	// keyLifetime is how long to keep a key, so that it lasts for retention at least.
	keyLifetime(retention time.Duration) time.Duration
}
