package member

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/raftonce/raftonce/internal/wire"
)

// A twin is a node that was started on a copy of a running member's directory. The two
// would vote and ack under one ID. A twin looks like a member that has moved, except that
// the other one still answers; so the later of the two is refused.

// twinTimeout bounds the wait for an old address, where most often there is nobody.
const twinTimeout = time.Second

type twinError struct{ id, addr string }

func (e *twinError) Error() string {
	return fmt.Sprintf("node %q is running at %q already, and this one has a copy of its directory; "+
		"leave this one stopped, or give it another ID and an empty directory", e.id, e.addr)
}

// checkNoTwin asks, as this node starts, where its cluster has last seen it and where it
// says that it is.
func (m *Member) checkNoTwin() error {
	self, member := m.find(m.ID)
	if !member {
		return nil
	}
	ctx, cancel := context.WithTimeout(m.ctx, twinTimeout)
	defer cancel()
	for _, addr := range slices.Compact([]string{string(self.Address), m.Addr()}) {
		p, err := m.ProfileOf(ctx, m.ID, addr)
		if err == nil && p.Incarnation == m.Identity().Incarnation && p.Process != m.process {
			return m.Disk.Blame(&twinError{m.ID, addr})
		}
	}
	return nil
}

// checkMove refuses a member that gives a new address while it still answers at the old one.
func (m *Member) checkMove(ctx context.Context, theirs wire.Hello) error {
	member, known := m.find(theirs.ID)
	if !known {
		return nil
	}
	old := m.Address(member)
	if old == theirs.Addr {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, twinTimeout)
	defer cancel()
	ours := m.Hello(wire.ForPeer)
	ours.Addr = "" // so that the other side has no move of ours to check in turn
	link, there, err := m.shakeHands(ctx, theirs.ID, old, ours)
	if err != nil {
		return nil // nobody is there, so it has moved
	}
	_ = link.Close()
	if there.Cluster == theirs.Cluster && there.Addr == old && there.Admission >= theirs.Admission {
		return &twinError{theirs.ID, old}
	}
	return nil
}
