package replica

import "sync/atomic"

// undone remembers that a snapshot has taken the state back past an entry, until the log says so.
// The leader that ran raft's Restore may lose the lead before it can, and any replica may be the next.
type undone struct {
	entry atomic.Uint64 // the last that the state had, or 0
}

// restored notes that a snapshot has taken the state from one entry to another.
func (u *undone) restored(from, to uint64) {
	if from = max(from, u.entry.Load()); to >= from {
		from = 0
	}
	u.entry.Store(from)
}

// applying tells a Restore from a snapshot that was only late, after which the log runs again.
// Raft puts a Restore beyond the end of the log.
func (u *undone) applying(index uint64) {
	if index <= u.entry.Load() {
		u.clear()
	}
}

func (u *undone) clear() { u.entry.Store(0) }

// Undone reports whether a Restore has undone entries that this machine had applied, and
// sessions have not been told. It means something only once the machine has applied the whole log.
func (m *Machine) Undone() bool { return m.judge.undone.entry.Load() != 0 }
