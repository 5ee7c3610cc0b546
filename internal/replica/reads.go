package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/raftonce/raftonce/internal/wire"
)

// Read runs f while the service is at rest, unless the machine has stopped.
func (m *Machine) Read(f func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.read(f)
}

func (m *Machine) read(f func()) error {
	if err := m.Err(); err != nil {
		return err
	}
	m.reading.Begin()
	defer m.reading.End()
	f()
	return nil
}

// ReadFrom is Read, once the machine is done with an entry that it is shown at or after index.
func (m *Machine) ReadFrom(ctx context.Context, index uint64, f func()) error {
	for m.Done() < index {
		moved := m.nextProgress()
		if m.Done() >= index {
			break
		}
		select {
		case <-moved:
		case <-m.Failed():
			return m.Err()
		case <-ctx.Done():
			return fmt.Errorf("this node has applied entry %d of %d: %w", m.Done(), index, context.Cause(ctx))
		}
	}
	select {
	case m.mu <- struct{}{}:
		defer m.mu.Unlock()
		return m.read(f)
	case <-ctx.Done():
		return fmt.Errorf("the service is busy: %w", context.Cause(ctx))
	}
}

// Query answers from the state as it is, with an encoded reply. It is for the
// caller to see to it that the state is recent enough.
func (m *Machine) Query(epoch uint64, query []byte) (encoded []byte, err error) {
	err = m.Read(func() { encoded = m.Answer(epoch, query).Encode() })
	return encoded, err
}

// Answer is Query, for a caller that is within Read. The reply's body may last only as long as that.
func (m *Machine) Answer(epoch uint64, query []byte) wire.Reply {
	var answer []byte
	// A query changes nothing, so its panic need not stop the replica.
	failure := catch(m.log, func() (err error) {
		answer, err = m.adapter.query(m.judge.invoke(Origin{Kind: FromSession, Session: epoch}), query)
		return wire.RealError(err)
	})
	if errors.Is(failure, wire.ErrNoQuerier) {
		return wire.ReplyBecause(wire.NoQuerier, failure)
	}
	if m.judge.state.Settings.MaxMessageBytes == 0 { // a node can be asked before the log has any settings
		return wire.ReplyOf(answer, failure, wire.MaxMessage)
	}
	return m.judge.state.serviceReplyOf(answer, failure)
}

// Events returns one frame's worth of a session's events, those after the given
// place if that is in its current subscription. It returns nil if it has none.
func (m *Machine) Events(epoch uint64, after wire.EventFloor) (events *wire.Events) {
	_ = m.Read(func() { // a machine that has stopped has none
		if box := m.judge.state.mailboxes.byEpoch[epoch]; box != nil {
			events = box.frameAfter(after)
		}
	})
	return events
}

// Diverged is the index by which this replica was found to differ from the leader's, or 0.
func (m *Machine) Diverged() uint64 { return m.judge.divergence.foundAt.Load() }

// Vindicate forgets a divergence, since an operator has taken this replica's state for the right one.
func (m *Machine) Vindicate() { m.judge.divergence.foundAt.Store(0) }

// SessionSummary is what an operator may see of a session. Its ID is left out:
// that is the secret which lets a client resume it.
type SessionSummary struct {
	Epoch      uint64
	Name       string
	Live       bool // false for a name whose holder has ended
	Cursor     []byte
	Idle       time.Duration
	Last       uint64 // the highest command decided
	Unacked    int    // replies not yet collected
	Subscribed bool
	Events     int // not yet collected
}

// Sessions describes up to n sessions and idle names, by epoch, after a given one.
func (m *Machine) Sessions(after uint64, n int) (all []SessionSummary, err error) {
	err = m.Read(func() {
		s := m.judge.state
		rows := s.sessions.Rows()
		for _, row := range rows.Sessions {
			unacked := len(row.Window.Replies)
			summary := SessionSummary{
				Epoch: row.Epoch, Name: row.Name, Live: true, Cursor: s.sessions.Name(row.Name).Cursor,
				Idle: s.Clock - row.Renewed, Last: row.Window.Floor + uint64(unacked), Unacked: unacked,
			}
			if box := s.mailboxes.byEpoch[row.Epoch]; box != nil {
				summary.Subscribed, summary.Events = true, len(box.events)
			}
			all = append(all, summary)
		}
		for _, name := range rows.Names {
			if _, live := s.sessions.Get(name.Epoch); !live {
				all = append(all, SessionSummary{Epoch: name.Epoch, Name: name.Name, Cursor: name.Cursor})
			}
		}
	})
	all = slices.DeleteFunc(all, func(s SessionSummary) bool { return s.Epoch <= after })
	slices.SortFunc(all, func(a, b SessionSummary) int { return cmp.Compare(a.Epoch, b.Epoch) })
	return all[:min(n, len(all))], err
}

// WriteLibrary writes what is equal on all replicas: the library's state as a snapshot in memory would
// have it, but for the wording of errors. The caller must be within Read.
func (m *Machine) WriteLibrary(w io.Writer) error {
	v := m.judge.state.view()
	for _, row := range v.table.Sessions {
		for i, reply := range row.Window.Replies {
			row.Window.Replies[i] = wire.Unworded(reply)
		}
	}
	keys := slices.Collect(v.keys)
	for i := range keys {
		keys[i].Reply = wire.Unworded(keys[i].Reply)
	}
	v.keys = slices.Values(keys)
	return v.write(w)
}
