package replica

import (
	"cmp"
	"slices"
	"time"

	"github.com/raftonce/raftonce/internal/wire"
)

// restored ends every session, because the state has gone back and their clients
// may have seen what came after.
func (m *Machine) restored() {
	s := m.state
	for _, live := range s.sessions.All() {
		m.end(live, wire.Restored)
	}
	// The lost history gave out epochs too, but not one for each microsecond.
	s.sessions.Skip(uint64(max(s.Now, 0) / int64(time.Microsecond)))
	s.RestoredEpoch = s.sessions.LastEpoch()
}

// settle applies a leader's settings. Those of another cluster mean that this one
// was made from its backup.
func (m *Machine) settle(settings wire.Settings) {
	var none [16]byte
	before := m.state.Settings.Cluster
	m.state.Settings = settings
	if before != none && settings.Cluster != none && before != settings.Cluster {
		m.restored()
	}
}

// evict is an operator's ending of a session, or deleting of a name and its holder.
func (m *Machine) evict(r *wire.Evict, v *Verdict) {
	table := m.state.sessions
	epoch := r.Epoch
	if r.Name != "" {
		epoch = table.Name(r.Name).Epoch
	}
	live := table.Get(epoch)
	if live != nil {
		m.end(live, wire.Evicted)
	}
	table.DeleteName(r.Name)
	v.Unknown = live == nil && (r.Name == "" || epoch == 0)
}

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
		s := m.state
		for _, live := range s.sessions.All() {
			summary := SessionSummary{
				Epoch: live.Epoch, Name: live.Name, Live: true, Cursor: s.sessions.Name(live.Name).Cursor,
				Idle: s.Clock - live.Renewed, Last: live.Window.Last(), Unacked: int(live.Window.Last() - live.Window.Floor()),
			}
			if box := s.mailboxes[live.Epoch]; box != nil {
				summary.Subscribed, summary.Events = true, len(box.events)
			}
			all = append(all, summary)
		}
		for _, name := range s.sessions.Names() {
			if s.sessions.Get(name.Epoch) == nil {
				all = append(all, SessionSummary{Epoch: name.Epoch, Name: name.Name, Cursor: name.Cursor})
			}
		}
	})
	all = slices.DeleteFunc(all, func(s SessionSummary) bool { return s.Epoch <= after })
	slices.SortFunc(all, func(a, b SessionSummary) int { return cmp.Compare(a.Epoch, b.Epoch) })
	return all[:min(n, len(all))], err
}
