package replica

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// errForeign answers an entry that was given to raft behind our back. Skipping
// it is the same on every node; stopping at it would stop them all for good.
var errForeign = errors.New("raftonce: entry ignored: it was not submitted through raftonce")

// App is the user's service, as package fsm presents it.
type App interface {
	Apply(call *Invocation, cmd []byte) ([]byte, error)
	Snapshot() (io.WriterTo, error)
	Restore(r io.Reader) error
	// Query returns wire.ErrNoQuerier if the service answers none.
	Query(call *Invocation, query []byte) ([]byte, error)
	// Observe tells of a session that has ended, or has opened if ended is 0.
	Observe(call *Invocation, name string, ended wire.Reason)
	VersionRaised(call *Invocation, from uint64)
}

// New returns a machine that runs a service, and has seen no entry. durable is nil unless the
// service keeps its state on disk.
func New(app App, durable Durable, log *slog.Logger) *Machine {
	m := newMachine(durable, log)
	s := &service{app: app, process: &m.Process, log: log}
	if m.adapter = s; durable != nil {
		m.adapter = durableService{s, m.db}
	}
	return m
}

// service is the adapter for a service. The whole log is ours: an entry's Data holds
// many commands.
type service struct {
	app     App
	process *Process
	log     *slog.Logger
}

func (*service) Traits() Traits {
	return Traits{EntryCommands: 8192, MaxLag: health.MaxLag, SnapshotBytes: storage.DefaultSnapshotBytes}
}

func (*service) Encode(e *wire.Entry, size int) (l raft.Log, err error) {
	// Raft keeps this buffer, and hands it to the machine: it is never reused.
	l.Data, err = wire.AppendEntry(make([]byte, 0, size+64), e)
	return l, err
}

func (*service) Plain(wire.Record) (raft.Log, bool) { return raft.Log{}, false }
func (*service) Enabled() bool                      { return true }
func (*service) Enabling(wire.Settings) wire.Record { return nil }

func (*service) Response(d *Decision, _ bool) (any, error) {
	reply, err := d.storedReply()
	if err != nil {
		return nil, err
	}
	body, err := reply.Result()
	if err != nil {
		return nil, err
	}
	return body, nil
}

func (s *service) apply(j *judge, l *raft.Log) (response any, err error) {
	if !wire.IsEntry(l.Data) {
		s.log.Warn("ignored an entry that was not submitted through raftonce", "index", l.Index)
		return errForeign, nil
	}
	entry, err := wire.DecodeEntry(l.Data)
	if err == nil {
		err = s.process.checkEntry(entry)
	}
	if err != nil {
		return nil, err
	}
	return j.apply(l.Index, entry, s), nil
}

func (s *service) run(call *Invocation, body []byte) (wire.Reply, any) {
	// The service gets a copy. It may keep or change that, while body is part of
	// an entry that raft may yet send to a follower. An empty copy is always nil,
	// because a snapshot does not keep the difference and a service can see it.
	answer, err := s.app.Apply(call, append([]byte(nil), body...))
	return call.state.serviceReplyOf(answer, err), nil
}

func (s *service) observe(call *Invocation, name string, ended wire.Reason) {
	s.app.Observe(call, name, ended)
}

func (s *service) versionRaised(call *Invocation, from uint64) { s.app.VersionRaised(call, from) }

func (s *service) query(call *Invocation, query []byte) ([]byte, error) {
	return s.app.Query(call, query)
}

// now goes on by the steps while the leader's wall clock is behind, so that timers still fire.
func (*service) now(before int64, e *wire.Entry) int64 { return max(e.Wall, before+int64(e.Step)) }

func (*service) keyLifetime(retention time.Duration) time.Duration { return retention }

func (*service) took(*state) {}

func (s *service) snapshot(library *state, turns *storage.Turns, _ bool) (raft.FSMSnapshot, error) {
	own, err := s.view()
	if err != nil {
		return nil, err
	}
	return s.newSnapshot(library.view(), own, turns, nil), nil
}

func (s *service) view() (own io.WriterTo, _ error) {
	err := catch(s.log, func() (err error) { // it changes nothing, so its panic need not stop the replica
		own, err = s.app.Snapshot()
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("the service's Snapshot: %w", err)
	}
	if own == nil {
		return nil, errors.New("the service's Snapshot returned neither a view nor an error")
	}
	return own, nil
}

func (s *service) restore(source io.ReadCloser) (*state, error) {
	var size byteCount
	r := bufio.NewReader(io.TeeReader(source, &size))
	restored, err := readState(r)
	if err == nil { // first, or the error would be that of a service which cannot read a later one's state
		err = s.process.checkVersions(restored.Versions)
	}
	if err == nil {
		err = s.restoreOwn(r)
	}
	s.process.snapshotSize.Store(int64(size))
	return restored, err
}

func (s *service) restoreOwn(r io.Reader) error {
	if err := wire.ReadSection(r, s.app.Restore); err != nil {
		return fmt.Errorf("the service's part: %w", err)
	}
	return nil
}
