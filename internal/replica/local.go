package replica

import (
	"fmt"

	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/wire"
)

// This file has what a machine knows of its own process. None of it is replicated.

// Claim reports whether the machine had no node attached. With two, its clock
// would run at twice the speed.
func (m *Machine) Claim() bool { return m.claimed.CompareAndSwap(false, true) }

// Release undoes Claim.
func (m *Machine) Release() { m.claimed.Store(false) }

// SawSnapshot reports whether raft has ever taken or restored a snapshot here.
func (m *Machine) SawSnapshot() bool { return m.sawSnapshot.Load() }

// Restores counts the calls of Restore.
func (m *Machine) Restores() uint64 { return m.restores.Load() }

// Restoring wakes its one reader when Restores has risen.
func (m *Machine) Restoring() <-chan struct{} { return m.restoring }

// IsRestoring reports whether a call of Restore is under way.
func (m *Machine) IsRestoring() bool { return m.midRestore.Load() }

// Done is the index of the last entry that the machine has finished.
func (m *Machine) Done() uint64 { return m.done.Load() }

// Pulses show whether the service is applying entries, and whether it is being read.
func (m *Machine) Pulses() (applying, reading *health.Pulse) { return &m.applying, &m.reading }

// LogBytes is the size of all entries that a service's machine has applied since it was made.
func (m *Machine) LogBytes() int64 { return m.logBytes.Load() }

// SnapshotSize is that of the last snapshot that a service's machine wrote or read.
func (m *Machine) SnapshotSize() int64 { return m.snapshotSize.Load() }

// noteRestore needs m.mu.
func (m *Machine) noteRestore() {
	m.sawSnapshot.Store(true)
	m.at, m.history = 0, history{}
	m.diverged.Store(0)
	m.restores.Add(1)
	m.restoring.Ring()
}

// SetVersion gives the service's version, before the first entry.
func (m *Machine) SetVersion(version uint64) { m.version = version }

// checkVersions stops a node that is older than what the cluster has agreed on,
// since it would apply the log differently.
func (m *Machine) checkVersions() error {
	agreed := m.state.Versions
	if agreed.Service > m.version {
		return fmt.Errorf("the cluster has moved on to service version %d, and Config.ServiceVersion is %d; upgrade this node", agreed.Service, m.version)
	}
	return wire.CheckFormat(max(agreed.Format, 1), wire.Format)
}
