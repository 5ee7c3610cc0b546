package member

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wire"
)

// A twin is a node that was started on a copy of a running member's directory. The two
// would vote and ack under one ID. A twin looks like a member that has moved or restarted,
// except that the other one still answers. The one that the cluster is in touch with
// stays: it has all that was acked in that ID's name.

// twinTimeout bounds the wait for an old address, where most often there is nobody.
const twinTimeout = time.Second

type twinError struct{ id, addr string }

func (e *twinError) Error() string {
	return fmt.Sprintf("node %q is running at %q already, and one of the two has a copy of the other's directory; "+
		"the cluster goes on with that one, so leave this one stopped, and keep its directory", e.id, e.addr)
}

// checkNoTwin looks for a twin as this node starts, and lets it speak raft if there is none. It
// asks at this node's own addresses, and it asks the members: a name can lead here while
// their connections still lead to the other.
func (m *Member) checkNoTwin() error {
	if self, member := m.find(m.ID); member {
		ctx, cancel := context.WithTimeout(m.ctx, m.round())
		defer cancel()
		var asking sync.WaitGroup
		for _, addr := range slices.Compact([]string{string(self.Address), m.Addr()}) {
			asking.Go(func() {
				if p, err := m.ProfileOf(ctx, m.ID, addr); err == nil && p.Incarnation == m.Identity().Incarnation && p.Process != m.process {
					m.callers.noteTwin(addr)
				}
			})
		}
		for _, other := range m.Members() {
			if other.ID != self.ID {
				asking.Go(func() { _, _ = m.ask(ctx, string(other.ID), m.Address(other), request{Op: opProfile, Starting: true}) })
			}
		}
		asking.Wait()
	}
	if addr := m.callers.takeTwin(); addr != "" {
		return m.Disk.Blame(&twinError{m.ID, addr})
	}
	close(m.unique)
	return nil
}

// awaitUnique returns an error unless this node may speak raft.
func (m *Member) awaitUnique(ctx context.Context) error {
	select {
	case <-m.unique:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// checkStart refuses a member that has yet to speak raft, if raft is talking to it.
func (m *Member) checkStart(ctx context.Context, id string) error {
	if member, known := m.find(id); known && m.network.Answers(ctx, raft.ServerID(id), m.round()/2) {
		return &twinError{id, m.Address(member)}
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
	probing, cancel := context.WithTimeout(ctx, twinTimeout)
	defer cancel()
	ours := m.Hello(wire.ForPeer)
	ours.Addr = "" // so that the other side has no move of ours to check in turn
	link, there, err := m.shakeHands(probing, theirs.ID, old, ours)
	if err != nil {
		return ctx.Err() // nobody is there, unless the look was cut short
	}
	_ = link.Close()
	if there.Cluster == theirs.Cluster && there.Addr == old && there.Admission >= theirs.Admission {
		return &twinError{theirs.ID, old}
	}
	return nil
}
