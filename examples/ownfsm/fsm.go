package main

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/dedup"
	"github.com/raftonce/raftonce/session"
)

const (
	sessionTTL  = 30 * time.Second
	maxSessions = 1000
)

// window bounds the replies stored for a client, which therefore sends no more at a time.
var window = dedup.Bound{Replies: 16, Bytes: 1 << 20}

// entry is what goes into the log. It opens a session, or else submits a batch.
type entry struct {
	Step  time.Duration // the leader's time since its last entry: replicas read no clock
	Open  *session.Request
	Batch session.Batch
}

// result is what Apply makes of an entry.
type result struct {
	Epoch uint64 // of the session that was opened
	session.Result
	Full  bool // there is no room for another session
	Ended bool // there is no such session
}

// counter is the state machine: your own state, and beside it a table of sessions.
type counter struct {
	count    int
	clock    time.Duration
	sessions *session.Table
}

func (c *counter) Apply(l *raft.Log) any {
	var e entry
	if err := json.Unmarshal(l.Data, &e); err != nil {
		panic(err) // only a damaged log has such an entry, and this replica must not go on
	}
	c.clock += e.Step
	for _, overdue := range c.sessions.Overdue(c.clock) {
		c.sessions.End(overdue.Epoch)
	}
	if e.Open != nil {
		grant, err := c.sessions.Open(*e.Open, c.clock, maxSessions)
		return result{Epoch: grant.Epoch, Full: err != nil}
	}
	// Submit calls the function for new commands only. A retry gets the first reply.
	submitted, err := c.sessions.Submit(e.Batch, c.clock, window, func(uint64, []byte) []byte {
		c.count++
		return strconv.AppendInt(nil, int64(c.count), 10)
	})
	if errors.Is(err, session.ErrAhead) {
		c.sessions.End(e.Batch.Epoch)
		err = session.ErrEnded
	}
	// After any other error, the client only has to send again what has no reply.
	return result{Result: submitted, Ended: errors.Is(err, session.ErrEnded)}
}

// snapshot must have the sessions too, or a restored replica would run retries again.
type snapshot struct {
	Count    int
	Clock    time.Duration
	Sessions session.Rows
}

func (c *counter) Snapshot() (raft.FSMSnapshot, error) {
	return snapshot{c.count, c.clock, c.sessions.Rows()}, nil
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	return gob.NewEncoder(sink).Encode(s) // raft closes or cancels the sink
}

func (snapshot) Release() {}

func (c *counter) Restore(r io.ReadCloser) (err error) {
	var s snapshot
	if err := gob.NewDecoder(r).Decode(&s); err != nil {
		return err
	}
	c.count, c.clock = s.Count, s.Clock
	c.sessions, err = session.NewTable(s.Sessions)
	return err
}
