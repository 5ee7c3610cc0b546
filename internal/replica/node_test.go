package replica_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

var settings = wire.Settings{
	SessionTTL: 10 * time.Second, MaxSessions: 3, MaxMessageBytes: 100, WindowCommands: 8, WindowBytes: 1000,
	MaxTimers: 1 << 20, MaxBacklogBytes: 100,
}

// list is a service that appends each command, and replies with its position.
// A hook that is set takes over the rest of its method.
type list struct {
	commands []string

	apply    func(c *fsm.Context, cmd []byte) ([]byte, error)
	snapshot func(state *bytes.Reader) (io.WriterTo, error)
	restore  func(r io.Reader) error
	observe  func(c *fsm.Context, s fsm.Session, ended fsm.EndReason)
}

func (l *list) Apply(c *fsm.Context, cmd []byte) ([]byte, error) {
	l.commands = append(l.commands, string(cmd))
	if l.apply != nil {
		return l.apply(c, cmd)
	}
	return []byte(strconv.Itoa(len(l.commands))), nil
}

func (l *list) Snapshot() (io.WriterTo, error) {
	state, err := json.Marshal(l.commands)
	if l.snapshot != nil {
		return l.snapshot(bytes.NewReader(state))
	}
	return bytes.NewReader(state), err
}

func (l *list) Restore(r io.Reader) error {
	if l.restore != nil {
		return l.restore(r)
	}
	l.commands = nil
	return json.NewDecoder(r).Decode(&l.commands)
}

func (l *list) SessionOpened(c *fsm.Context, s fsm.Session) { l.SessionEnded(c, s, 0) }

func (l *list) SessionEnded(c *fsm.Context, s fsm.Session, why fsm.EndReason) {
	if l.observe != nil {
		l.observe(c, s, why)
	}
}

// node is a replica whose log the test writes.
type node struct {
	*replica.Machine
	t       *testing.T
	service *list
	log     []*raft.Log // what it has been given
	index   uint64
}

// blankNode has seen no entry.
func blankNode(t *testing.T, service *list) *node {
	return &node{Machine: fsm.New(service, slog.New(slog.DiscardHandler)).(*replica.Machine), t: t, service: service}
}

// newNode has seen a leader's first entry.
func newNode(t *testing.T, service *list) *node {
	n := blankNode(t, service)
	n.commit(&settings)
	return n
}

// applyData returns whatever the machine makes of the next entry.
func (n *node) applyData(entry []byte) any {
	n.index++
	n.log = append(n.log, &raft.Log{Index: n.index, Data: entry})
	return n.Apply(n.log[len(n.log)-1])
}

func (n *node) commitEntry(e wire.Entry) *replica.Result {
	n.t.Helper()
	response := n.applyData(harness.Entry(&e))
	result, ok := response.(*replica.Result)
	if !ok {
		n.t.Fatalf("entry %d: %v", n.index, response)
	}
	return result
}

func (n *node) commit(records ...wire.Record) *replica.Result {
	n.t.Helper()
	return n.commitEntry(wire.Entry{Records: records})
}

func (n *node) judge(record wire.Record) replica.Verdict {
	n.t.Helper()
	return n.commit(record).Verdicts[0]
}

func (n *node) open(client byte) wire.Session {
	n.t.Helper()
	id := [16]byte{client}
	v := n.judge(&wire.Open{ID: id})
	if v.Welcome == nil {
		n.t.Fatalf("the open was answered with %+v", v)
	}
	return wire.Session{ID: id, Epoch: v.Welcome.Epoch}
}

func batch(s wire.Session, floor, first uint64, commands ...string) *wire.Submit {
	r := &wire.Submit{Session: s, Batch: wire.Batch{Floor: floor, First: first}}
	for _, cmd := range commands {
		r.Commands.Add((&wire.Command{Body: []byte(cmd)}).Encode())
	}
	return r
}

// seen returns what a caller would see of an encoded reply.
func (n *node) seen(encoded []byte) ([]byte, error) {
	n.t.Helper()
	reply, err := wire.DecodeReply(encoded)
	if err != nil {
		n.t.Fatal(err)
	}
	return reply.Result()
}

// expectAcks commits r, and compares its acks, each written as "number:reply".
func (n *node) expectAcks(r *wire.Submit, want ...string) replica.Verdict {
	n.t.Helper()
	v := n.judge(r)
	var got []string
	for i, encoded := range v.Acks.Replies {
		body, err := n.seen(encoded)
		if err != nil {
			body = []byte(err.Error())
		}
		got = append(got, fmt.Sprintf("%d:%s", v.Acks.First+uint64(i), body))
	}
	if !slices.Equal(got, want) {
		n.t.Fatalf("entry %d acked %q; want %q", n.index, got, want)
	}
	return v
}

func (n *node) expectRun(want ...string) {
	n.t.Helper()
	if !slices.Equal(n.service.commands, want) {
		n.t.Fatalf("after entry %d the service has run %q; want %q", n.index, n.service.commands, want)
	}
}

// sink is a raft.SnapshotSink in memory.
type sink struct {
	bytes.Buffer
	closed, cancelled bool
}

func (*sink) ID() string      { return "test" }
func (s *sink) Close() error  { s.closed = true; return nil }
func (s *sink) Cancel() error { s.cancelled = true; return nil }

func (n *node) view() raft.FSMSnapshot {
	n.t.Helper()
	view, err := n.Snapshot()
	if err != nil {
		n.t.Fatal(err)
	}
	return view
}

func (n *node) save() []byte {
	n.t.Helper()
	view := n.view()
	defer view.Release()
	var to sink
	if err := view.Persist(&to); err != nil || !to.closed {
		n.t.Fatalf("Persist: %v; the sink is closed: %t", err, to.closed)
	}
	return to.Bytes()
}

func (n *node) tryLoad(snapshot []byte) error {
	return n.Restore(io.NopCloser(bytes.NewReader(snapshot)))
}

func (n *node) load(snapshot []byte) *node {
	n.t.Helper()
	if err := n.tryLoad(snapshot); err != nil {
		n.t.Fatal(err)
	}
	n.index = n.Progress().Index
	return n
}
