package member

import (
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// A node that has lost its disk, and whose Peers name only itself, cannot ask anyone
// about its past. But if its cluster has grown, the other members keep calling on it.

// callers is what other nodes have told this one unasked. It is safe for concurrent use.
type callers struct {
	strangers chan wire.Hello        // a member of another cluster that has called
	twin      atomic.Pointer[string] // where a member says that this node runs already
	claimant  wire.Hello             // the last stranger whose cluster lists this node; live's own
}

func (c *callers) noteTwin(addr string) { c.twin.Store(&addr) }

func (c *callers) takeTwin() string {
	if addr := c.twin.Swap(nil); addr != nil {
		return *addr
	}
	return ""
}

func (m *Member) noteStranger(theirs wire.Hello) {
	if ours := m.Identity(); theirs.Addr != "" && theirs.ID != m.ID && (theirs.Cluster != ours.Cluster || ours.Stage == storage.Joining) {
		select {
		case m.callers.strangers <- theirs:
		default: // it will call again
		}
	}
}

// claims reports whether a caller's cluster lists this node, by ID and address. It may
// only have meant an earlier holder of the address.
func (m *Member) claims(caller wire.Hello) bool {
	a, err := m.ask(m.ctx, caller.ID, caller.Addr, request{Op: opProfile})
	if err != nil || a.Listed == "" || a.Profile.Cluster != caller.Cluster {
		return false
	}
	if a.Listed == m.Addr() {
		return true
	}
	there, err := m.ProfileOf(m.ctx, m.ID, a.Listed) // which may be another name for this address
	return err == nil && there.Process == m.process
}

// listenForCallers waits, before a node founds a cluster alone, for as long as a leader
// takes to call on a member that is down.
func (m *Member) listenForCallers() {
	if len(m.Peers) > 1 || m.Unlisted {
		return
	}
	for timeout := time.After(m.round()); m.callers.claimant.ID == ""; {
		select {
		case caller := <-m.callers.strangers:
			m.noteClaim(caller)
		case <-timeout:
			return
		case <-m.ctx.Done():
			return
		}
	}
}

func (m *Member) noteClaim(caller wire.Hello) {
	if _, listed := m.Peers[caller.ID]; !listed && m.claims(caller) {
		m.callers.claimant = caller
	}
}

// contacts is Peers, and a member that has called on this node as one of its own.
func (m *Member) contacts() map[string]string {
	select {
	case caller := <-m.callers.strangers:
		m.noteClaim(caller)
	default:
	}
	contacts := maps.Clone(m.Peers)
	if claimant := m.callers.claimant; claimant.ID != "" {
		contacts[claimant.ID] = claimant.Addr
	}
	return contacts
}

// checkNotCalledBack returns an error if this node has founded a cluster alone, while
// another has it as a member. One that has grown, or was restored, is there on purpose.
func (m *Member) checkNotCalledBack(caller wire.Hello) error {
	ours := m.Identity()
	if len(ours.Founders) != 1 || len(ours.Ancestors) > 0 || len(m.Members()) != 1 || caller.Cluster == ours.Cluster || !m.claims(caller) {
		return nil
	}
	if err := m.become(func(identity *storage.Identity) { identity.Disputed = true }); err != nil {
		return err
	}
	return m.Disk.Blame(fmt.Errorf("it has founded a cluster of its own, but node %q at %s has it as a member of another, which lacks what this one has acked; "+
		"to rejoin that one, list its members in Config.Peers, %s; to keep both, remove this node from that one",
		caller.ID, caller.Addr, storage.Rejoin))
}
