// Package solo runs a service on the real state machine, with entries made by
// hand in place of raft.
package solo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// settings has a cluster's default sizes. No entry ticks, so nothing expires.
// Nothing finishes effects either, so their backlog must not hold up the rest.
var settings = wire.Settings{
	SessionTTL: time.Hour, MaxSessions: 1, WindowCommands: 1, WindowBytes: 8 << 20,
	MaxMessageBytes: 1 << 20, MaxTimers: 1 << 22, MaxEventBytes: 8 << 20, MaxBacklogBytes: math.MaxInt / 4,
}

// Machine is one replica with one session. It is not safe for concurrent use.
type Machine struct {
	*replica.Machine
	session wire.Session
	last    uint64 // the session's sequence number
	log     firstLine
}

// New returns a machine whose clock says now.
func New(service fsm.Service, now time.Time) *Machine {
	m := blank(service)
	result, err := m.append(wire.Entry{Wall: now.UnixNano(), Records: []wire.Record{&settings, &wire.Open{ID: m.session.ID}}})
	if err == nil { // otherwise every later entry fails too
		m.session.Epoch = result.Verdicts[1].Grant.Epoch
	}
	return m
}

func blank(service fsm.Service) *Machine {
	m := &Machine{session: wire.Session{ID: [16]byte{1}}}
	m.Machine = fsm.New(service, slog.New(slog.NewTextHandler(&m.log, nil))).(*replica.Machine)
	return m
}

// Bookmark is what the machine's client knows at one entry.
type Bookmark struct {
	session wire.Session
	last    uint64
}

// Bookmark returns what [Resume] needs besides a snapshot taken now.
func (m *Machine) Bookmark() Bookmark { return Bookmark{m.session, m.last} }

// Resume returns a machine that goes on from a snapshot.
func Resume(service fsm.Service, snapshot []byte, at Bookmark) (*Machine, error) {
	m := blank(service)
	m.session, m.last = at.session, at.last
	return m, m.Restore(io.NopCloser(bytes.NewReader(snapshot)))
}

// View takes a snapshot, which [Write] writes.
func (m *Machine) View() (*replica.Snapshot, error) {
	view, err := m.Snapshot()
	if err != nil {
		return nil, err
	}
	return view.(*replica.Snapshot), nil
}

// Write writes and releases a view.
func Write(view *replica.Snapshot) ([]byte, error) {
	defer view.Release()
	var b bytes.Buffer
	err := view.Write(&b)
	return b.Bytes(), err
}

func (m *Machine) append(e wire.Entry) (*replica.Result, error) {
	response := m.Apply(&raft.Log{Index: m.Progress().Index + 1, Data: wire.AppendEntry(nil, &e)})
	if err, failed := response.(error); failed {
		return nil, err
	}
	return response.(*replica.Result), nil
}

// Now is the log's time.
func (m *Machine) Now() time.Time { return time.Unix(0, m.Progress().Now).UTC() }

// Submit runs an entry with one command, and returns what a client would.
func (m *Machine) Submit(cmd []byte) ([]byte, error) {
	if len(cmd) > settings.MaxMessageBytes {
		return nil, ack.NotApplied(outcome.TooLarge("a command", len(cmd), settings.MaxMessageBytes))
	}
	batch := wire.Batch{Floor: m.last, First: m.last + 1}
	batch.Commands.Add((&wire.Command{Body: cmd}).Encode())
	result, err := m.append(wire.Entry{Wall: m.Progress().Now, Records: []wire.Record{&wire.Submit{Session: m.session, Batch: batch}}})
	if err != nil {
		return nil, ack.Unknown(err)
	}
	m.last++
	reply, err := wire.DecodeReply(result.Verdicts[0].Acks.Replies[0])
	if err != nil {
		return nil, ack.Unknown(err)
	}
	return outcome.Of(reply)
}

// Step runs an entry that is d later than the one before.
func (m *Machine) Step(d time.Duration) error {
	_, err := m.append(wire.Entry{Wall: m.Progress().Now + int64(d), Step: d})
	return err
}

// Busy reports whether something is due for delivery.
func (m *Machine) Busy() bool {
	p := m.Progress()
	return p.Due <= p.Now
}

// Unheard returns the first error, since it was last asked, that the service
// returned with no caller to hear it.
func (m *Machine) Unheard() error {
	line := m.log.line
	if m.log.line = ""; line == "" {
		return nil
	}
	return errors.New(line)
}

type firstLine struct{ line string }

func (f *firstLine) Write(p []byte) (int, error) {
	if _, message, _ := bytes.Cut(p, []byte("msg=")); f.line == "" {
		f.line = fmt.Sprintf("%.400s", bytes.TrimSpace(message))
	}
	return len(p), nil
}
