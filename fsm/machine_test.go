package fsm_test

import (
	"bytes"
	"io"
	"log/slog"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// stub is a service whose state is a string, and whose Apply the test supplies.
type stub struct {
	apply       func(c *fsm.Context, cmd []byte) ([]byte, error)
	state       string
	snapshotErr error
	openViews   int
}

func (s *stub) Apply(c *fsm.Context, cmd []byte) ([]byte, error) { return s.apply(c, cmd) }

func (s *stub) Snapshot() (io.WriterTo, error) {
	if s.snapshotErr != nil {
		return nil, s.snapshotErr
	}
	s.openViews++
	return view{WriterTo: bytes.NewBufferString(s.state), of: s}, nil
}

// Restore reads as far as it can, as a buffered decoder does.
func (s *stub) Restore(r io.Reader) error {
	state, err := io.ReadAll(r)
	s.state = string(state)
	return err
}

type view struct {
	io.WriterTo
	of *stub
}

func (v view) Close() error {
	v.of.openViews--
	return nil
}

// machine runs a service, with one session open.
type machine struct {
	raft.FSM
	t          *testing.T
	session    wire.Session
	index, seq uint64
}

func start(t *testing.T, service fsm.Service) *machine {
	m := &machine{FSM: fsm.New(service, slog.New(slog.DiscardHandler)), t: t}
	settings := &wire.Settings{SessionTTL: time.Minute, MaxSessions: 1, MaxMessageBytes: 100, WindowCommands: 100, WindowBytes: 1 << 20}
	m.session.Epoch = m.commit(settings, &wire.Open{ID: m.session.ID}).Verdicts[1].Welcome.Epoch
	return m
}

func (m *machine) commit(records ...wire.Record) *replica.Result {
	m.t.Helper()
	m.index++
	response := m.Apply(&raft.Log{Index: m.index, Data: harness.Entry(&wire.Entry{Records: records})})
	result, ok := response.(*replica.Result)
	if !ok {
		m.t.Fatalf("entry %d: %v", m.index, response)
	}
	return result
}

func (m *machine) submit(cmd string) (string, error) {
	m.t.Helper()
	m.seq++
	record := &wire.Submit{Session: m.session, Batch: wire.Batch{First: m.seq}}
	record.Commands.Add((&wire.Command{Body: []byte(cmd)}).Encode())
	reply, err := wire.DecodeReply(m.commit(record).Verdicts[0].Acks.Replies[0])
	if err != nil {
		m.t.Fatal(err)
	}
	body, err := reply.Result()
	return string(body), err
}

func (m *machine) mustSubmit(cmd string) string {
	m.t.Helper()
	reply, err := m.submit(cmd)
	if err != nil {
		m.t.Fatal(err)
	}
	return reply
}

func (m *machine) save() io.ReadCloser {
	m.t.Helper()
	snapshot, err := m.Snapshot()
	if err != nil {
		m.t.Fatal(err)
	}
	defer snapshot.Release()
	var buf bytes.Buffer
	if err := snapshot.(*replica.Snapshot).Write(&buf); err != nil {
		m.t.Fatal(err)
	}
	return io.NopCloser(&buf)
}
