package replica

import (
	"fmt"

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

// SinceSnapshot is how much of the log has been applied since the last snapshot.
func (m *Machine) SinceSnapshot() (bytes, entries int) {
	return int(m.logBytes.Load()), int(m.logEntries.Load())
}

// noteSnapshot is called when raft takes or restores a snapshot.
func (m *Machine) noteSnapshot() {
	m.sawSnapshot.Store(true)
	m.logBytes.Store(0)
	m.logEntries.Store(0)
}

// noteRestore needs m.mu.
func (m *Machine) noteRestore() {
	m.noteSnapshot()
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
