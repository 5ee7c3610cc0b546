package member

import (
	"fmt"
	"maps"
	"time"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// callers is what other nodes have told this one unasked. A node that has lost its disk, and
// whose Peers name only itself, cannot ask anyone about its past. But if its cluster has
// grown, the other members keep calling on it.
//
// Any goroutine may call note. The rest is for the one that runs the joiner, and then upkeep.
type callers struct {
	*node
	strangers chan wire.Hello // a member of another cluster that has called
	claimant  wire.Hello      // the last stranger whose cluster lists this node
}

func (c *callers) note(theirs wire.Hello) {
	if ours := c.Self.Identity(); theirs.Addr != "" && theirs.ID != c.ID && (theirs.Cluster != ours.Cluster || ours.Stage == storage.Joining) {
		select {
		case c.strangers <- theirs:
		default: // it will call again
		}
	}
}

// claims reports whether a caller's cluster lists this node, by ID and address. It may
// only have meant an earlier holder of the address.
func (c *callers) claims(caller wire.Hello) bool {
	a, err := c.others.ask(c.ctx, caller.ID, caller.Addr, request{Op: opProfile})
	if err != nil || a.Listed == "" || a.Profile.Cluster != caller.Cluster {
		return false
	}
	if a.Listed == c.Self.Addr() {
		return true
	}
	there, err := c.others.profileOf(c.ctx, c.ID, a.Listed) // which may be another name for this address
	return err == nil && there.Process == c.Self.process
}

// listen waits, before a node founds a cluster alone, for as long as a leader
// takes to call on a member that is down.
func (c *callers) listen() {
	if len(c.Peers) > 1 || c.Unlisted {
		return
	}
	for timeout := time.After(c.round()); c.claimant.ID == ""; {
		select {
		case caller := <-c.strangers:
			c.noteClaim(caller)
		case <-timeout:
			return
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *callers) noteClaim(caller wire.Hello) {
	if _, listed := c.Peers[caller.ID]; !listed && c.claims(caller) {
		c.claimant = caller
	}
}

// contacts is Peers, and a member that has called on this node as one of its own.
func (c *callers) contacts() map[string]string {
	select {
	case caller := <-c.strangers:
		c.noteClaim(caller)
	default:
	}
	contacts := maps.Clone(c.Peers)
	if claimant := c.claimant; claimant.ID != "" {
		contacts[claimant.ID] = claimant.Addr
	}
	return contacts
}

// checkNotCalledBack returns an error if this node has founded a cluster alone, while
// another has it as a member. One that has grown, or was restored, is there on purpose.
func (c *callers) checkNotCalledBack(caller wire.Hello) error {
	ours := c.Self.Identity()
	if len(ours.Founders) != 1 || len(ours.Ancestors) > 0 || len(c.Roster.Members()) != 1 || caller.Cluster == ours.Cluster || !c.claims(caller) {
		return nil
	}
	if err := c.Self.become(func(identity *storage.Identity) { identity.Disputed = true }); err != nil {
		return err
	}
	return c.Disk.Blame(fmt.Errorf("it has founded a cluster of its own, but node %q at %s has it as a member of another, which lacks what this one has acked; "+
		"to rejoin that one, list its members in Config.Peers, %s; to keep both, remove this node from that one",
		caller.ID, caller.Addr, storage.Rejoin))
}
