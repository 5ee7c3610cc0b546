package member

import (
	"context"
	"fmt"
	"time"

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

// awaitUnique returns an error unless this node may speak raft.
func (o *others) awaitUnique(ctx context.Context) error {
	select {
	case <-o.unique:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// checkMove refuses a member that gives a new address while it still answers at the old one.
func (o *others) checkMove(ctx context.Context, theirs wire.Hello) error {
	member, known := o.roster.find(theirs.ID)
	if !known {
		return nil
	}
	old := o.roster.Address(member)
	if old == theirs.Addr {
		return nil
	}
	probing, cancel := context.WithTimeout(ctx, twinTimeout)
	defer cancel()
	ours := o.self.Hello(wire.ForPeer)
	ours.Addr = "" // so that the other side has no move of ours to check in turn
	link, there, err := o.shakeHands(probing, theirs.ID, old, ours)
	if err != nil {
		return ctx.Err() // nobody is there, unless the look was cut short
	}
	_ = link.Close()
	if there.Cluster == theirs.Cluster && there.Addr == old && there.Admission >= theirs.Admission {
		return &twinError{theirs.ID, old}
	}
	return nil
}

func (o *others) noteTwin(addr string) { o.twin.Store(&addr) }

func (o *others) takeTwin() string {
	if addr := o.twin.Swap(nil); addr != nil {
		return *addr
	}
	return ""
}
