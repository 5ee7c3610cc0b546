package raftonce

import (
	"context"

	"github.com/raftonce/raftonce/internal/outbox"
)

// LinkStatus is how one of [Config].Links is doing.
type LinkStatus struct {
	Lane    string
	State   LinkState
	Waiting int    // messages not yet known to have applied at the receiver
	Problem string // its cause and the way out, or empty if there is none
}

// LinkState is what a link is doing.
type LinkState string

// The states of a link. In all of them, its messages wait until they are delivered or skipped.
const (
	LinkConnecting   = LinkState(outbox.Connecting)   // for the first time under this leader
	LinkUp           = LinkState(outbox.Up)           // its receiver has answered lately, and takes what it sends
	LinkFailing      = LinkState(outbox.Failing)      // it tries again by itself
	LinkStopped      = LinkState(outbox.Stopped)      // to go on could lose or repeat a message; see [Node.ResetLink]
	LinkUnconfigured = LinkState(outbox.Unconfigured) // an earlier leader had it, and this one does not
)

// Links describes the links, by lane. It returns none unless this node leads. It never waits.
func (n *Node) Links() (links []LinkStatus) {
	if o := n.server.Outbox(); o != nil {
		for _, l := range o.Links() {
			links = append(links, LinkStatus{Lane: l.Lane, State: LinkState(l.State), Waiting: l.Waiting, Problem: l.Problem})
		}
	}
	return links
}

// ResetLink ends a link's problem, once you have reconciled the two sides. Call it on the leader.
//
// A link that has stopped goes on from whatever its receiver has now: messages which that has lost stay
// lost, and one that waits may arrive twice if the receiver has lost its cursor. A link whose receiver was ahead no
// longer says so. One that is unconfigured and empty is forgotten. For any other, nothing is done.
// An error is [ErrNotApplied] or [ErrUnknownOutcome].
func (n *Node) ResetLink(ctx context.Context, lane string) error {
	return n.server.ResetLink(ctx, lane)
}
