// Package solo runs a service on the real state machine, with entries made by
// hand in place of raft.
package solo

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// settings has a cluster's default sizes. No entry ticks, so nothing expires.
// A test need not collect effects or events, so neither has a bound to speak of.
var settings = wire.Settings{
	SessionTTL: time.Hour, MaxSessions: 1 << 16, WindowCommands: 1, WindowBytes: 8 << 20,
	MaxMessageBytes: 1 << 20, MaxTimers: 1 << 22, MaxEventBytes: math.MaxInt / 4, MaxBacklogBytes: math.MaxInt / 4,
}

// Machine is one replica, and the clients of its sessions. It is not safe for concurrent use.
type Machine struct {
	*replica.Machine
	at        Bookmark
	log       firstLine
	collected collected
}

// New returns a machine whose clock says now.
func New(service fsm.Service, version uint64, now time.Time) *Machine {
	m := blank(service)
	// After an error, every later entry fails too.
	if _, err := m.append(wire.Entry{Wall: now.UnixNano(), Records: []wire.Record{&settings, &wire.Versions{Format: wire.Format, Service: version}}}); err == nil {
		_ = m.open()
	}
	return m
}

// open opens a session, and subscribes it.
func (m *Machine) open() error {
	before := m.at.session.Epoch
	m.at.client = client{name: m.at.name, session: wire.Session{Epoch: m.Progress().LastEpoch + 1}}
	binary.BigEndian.PutUint64(m.at.session.ID[:], m.at.session.Epoch)
	_, err := m.record(&wire.Open{ID: m.at.session.ID, Name: m.at.name, Expected: before}, m.next(wire.Command{Op: wire.Subscribe}))
	return err
}

// Reopen closes the session, and opens another.
func (m *Machine) Reopen() error {
	if _, err := m.record(&wire.Close{Session: m.at.session}); err != nil {
		return err
	}
	return m.open()
}

// As makes the client with that name the one that speaks, and opens its session
// if it has none.
func (m *Machine) As(name string) error {
	if len(name) > wire.MaxLabel {
		return wire.TooLarge("a name", len(name), wire.MaxLabel)
	}
	idle := map[string]client{} // a copy, since bookmarks share the old one
	maps.Copy(idle, m.at.idle)
	idle[m.at.name] = m.at.client
	var known bool
	if m.at.client, known = idle[name]; !known {
		m.at.name = name
	}
	if m.at.idle = idle; !known {
		return m.open()
	}
	return nil
}

func blank(service fsm.Service) *Machine {
	m := new(Machine)
	m.Machine = fsm.New(service, slog.New(slog.NewTextHandler(&m.log, nil))).(*replica.Machine)
	m.SetVersion(math.MaxUint64) // the test says when to switch
	_ = m.ResumeAlone()          // after an error, every entry fails
	return m
}

// Bookmark is what the machine's clients know at one entry.
type Bookmark struct {
	client // the one that speaks
	idle   map[string]client
}

type client struct {
	name    string
	session wire.Session
	last    uint64 // the sequence number
	events  wire.EventFloor
}

// Bookmark returns what [Resume] needs besides a snapshot taken now.
func (m *Machine) Bookmark() Bookmark { return m.at }

// Resume returns a machine that goes on from a snapshot.
func Resume(service fsm.Service, snapshot []byte, at Bookmark) (*Machine, error) {
	m := blank(service)
	m.at = at
	return m, m.Restore(io.NopCloser(bytes.NewReader(snapshot)))
}

// Restart returns a machine that goes on from here, in another service.
func (m *Machine) Restart(service fsm.Service) (*Machine, error) {
	view, err := m.View()
	if err != nil {
		return nil, err
	}
	snapshot, err := Write(view)
	if err != nil {
		return nil, err
	}
	next, err := Resume(service, snapshot, m.at)
	next.collected = m.collected
	next.log = m.log // it may have an error that nobody has heard yet
	return next, err
}

// View takes a snapshot, which [Write] writes.
func (m *Machine) View() (*replica.Snapshot, error) {
	view, err := m.Snapshot()
	if err != nil {
		return nil, err
	}
	return view.(*replica.Snapshot), nil
}

// ServicePart returns what the service writes for a snapshot.
func (m *Machine) ServicePart() ([]byte, error) {
	view, err := m.View()
	if err != nil {
		return nil, err
	}
	whole, err := Write(view)
	r := bytes.NewReader(whole)
	if err == nil {
		err = wire.ReadItems(r, func(wire.Item) error { return nil })
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(wire.NewSectionReader(r))
}

// Write writes and releases a view.
func Write(view *replica.Snapshot) ([]byte, error) {
	defer view.Release()
	var b bytes.Buffer
	err := view.Write(&b)
	return b.Bytes(), err
}

func (m *Machine) append(e wire.Entry) (*replica.Result, error) {
	encoded, err := wire.AppendEntry(nil, &e)
	if err != nil {
		return nil, err
	}
	response := m.Apply(&raft.Log{Index: m.Progress().Index + 1, Data: encoded})
	if err, failed := response.(error); failed {
		return nil, err
	}
	return response.(*replica.Result), nil
}

// record runs an entry at the log's time.
func (m *Machine) record(records ...wire.Record) (*replica.Result, error) {
	return m.append(wire.Entry{Wall: m.Progress().Now, Records: records})
}

// next numbers a command.
func (m *Machine) next(cmd wire.Command) *wire.Submit {
	batch := wire.Batch{Floor: m.at.last, Events: m.at.events, First: m.at.last + 1}
	batch.Commands.Add(cmd.Encode())
	m.at.last++
	return &wire.Submit{Session: m.at.session, Batch: batch}
}

// Now is the log's time.
func (m *Machine) Now() time.Time { return time.Unix(0, m.Progress().Now).UTC() }

// Submit runs an entry with one command, and returns what a client would.
func (m *Machine) Submit(cmd []byte) ([]byte, error) { return m.submit(wire.Command{Body: cmd}) }

func (m *Machine) submit(cmd wire.Command) ([]byte, error) {
	if len(cmd.Body) > settings.MaxMessageBytes {
		return nil, ack.NotApplied(wire.TooLarge("a command", len(cmd.Body), settings.MaxMessageBytes))
	}
	result, err := m.afterEffects(wire.Entry{Wall: m.Progress().Now, Records: []wire.Record{m.next(cmd)}})
	if err != nil {
		return nil, ack.Unknown(err)
	}
	return resultOf(result.Verdicts[len(result.Verdicts)-1].Acks.Replies[0])
}

// Receive runs an entry with a command that has come by the link with that name.
func (m *Machine) Receive(link string, cmd []byte) ([]byte, error) {
	if link == "" {
		return nil, ack.NotApplied(wire.ErrNoName)
	}
	speaker := m.at.name
	if err := m.As(link); err != nil {
		return nil, ack.NotApplied(err)
	}
	reply, err := m.submit(wire.Command{Body: cmd, Expect: []byte{}})
	return reply, cmp.Or(m.As(speaker), err)
}

// Ask answers a query as a leader would.
func (m *Machine) Ask(query []byte) ([]byte, error) {
	encoded, err := m.Query(m.at.session.Epoch, query)
	if err != nil {
		return nil, ack.NotApplied(err)
	}
	return resultOf(encoded)
}

// CollectEvents returns the session's events since the last call.
func (m *Machine) CollectEvents() (all [][]byte) {
	for {
		frame := m.Events(m.at.session.Epoch, m.at.events)
		if frame == nil || len(frame.Events) == 0 {
			return all
		}
		for _, event := range frame.Events {
			all = append(all, bytes.Clone(event))
		}
		m.at.events = wire.EventFloor{Subscription: frame.Subscription, Floor: frame.First + uint64(len(frame.Events)) - 1}
	}
}

func resultOf(encoded []byte) ([]byte, error) {
	reply, err := wire.DecodeReply(encoded)
	if err != nil {
		return nil, ack.Unknown(err)
	}
	return reply.Result()
}

// Step runs an entry that is d later than the one before.
func (m *Machine) Step(d time.Duration) error {
	_, err := m.afterEffects(wire.Entry{Wall: m.Progress().Now + int64(d), Step: d})
	return err
}

// Upgrade runs the entry that switches to a version.
func (m *Machine) Upgrade(version uint64) error {
	_, err := m.afterEffects(wire.Entry{Wall: m.Progress().Now, Records: []wire.Record{&wire.Versions{Format: wire.Format, Service: version}}})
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
		return m.collected.takeMisuse()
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
