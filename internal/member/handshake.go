package member

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// others is how this node shakes hands with other nodes, and asks them questions. It is safe
// for concurrent use.
type others struct {
	cfg        *Config
	self       *Self
	roster     *Roster
	admissions *admissions

	unique chan struct{}          // closed once this node is known to have no twin
	twin   atomic.Pointer[string] // where a member says that this node runs already
}

// meet returns an error unless both nodes take part in one cluster's raft. If
// they do, it remembers where the other is, and what it runs.
func (o *others) meet(ctx context.Context, theirs wire.Hello) error {
	ours := o.self.Identity()
	switch {
	case !speaksRaft(ours.Stage):
		return fmt.Errorf("node %q is not a member yet", o.cfg.ID)
	case theirs.Addr == "":
		return fmt.Errorf("node %q is not a member yet", theirs.ID)
	case theirs.Cluster != ours.Cluster:
		return fmt.Errorf("node %q is of cluster %s, and node %q of cluster %s", o.cfg.ID, ours.Cluster, theirs.ID, uuid.UUID(theirs.Cluster))
	case theirs.ID == o.cfg.ID:
		return replacedError(theirs.ID)
	}
	if err := o.admissions.checkBoth(theirs); err != nil {
		return err
	}
	if err := o.checkMove(ctx, theirs); err != nil {
		return err
	}
	if err := o.admissions.note(map[string]uint64{theirs.ID: theirs.Admission}); err != nil {
		return err
	}
	if err := o.admissions.checkBoth(theirs); err != nil { // news may have come during those waits
		return err
	}
	o.roster.hear(theirs)
	return nil
}

func (o *others) dialRaft(ctx context.Context, member raft.Server) (net.Conn, error) {
	if err := o.awaitUnique(ctx); err != nil {
		return nil, err
	}
	link, theirs, err := o.shakeHands(ctx, string(member.ID), o.roster.Address(member), o.self.Hello(wire.ForRaft))
	if err != nil {
		return nil, err
	}
	if theirs.Confirms() {
		err = link.Echo(ctx)
	}
	if err == nil {
		err = o.meet(ctx, theirs)
	}
	if err != nil {
		_ = link.Close()
		return nil, err
	}
	return admitted{link, o.admissions, theirs}, nil
}

// dial connects to node id, or to any node if that is empty. unmet is meet's verdict.
func (o *others) dial(ctx context.Context, id, addr string) (link *tcp.Conn, unmet, err error) {
	link, theirs, err := o.shakeHands(ctx, id, addr, o.self.Hello(wire.ForPeer))
	if err != nil {
		return nil, nil, err
	}
	return link, o.meet(ctx, theirs), nil
}

func (o *others) shakeHands(ctx context.Context, id, addr string, ours wire.Hello) (link *tcp.Conn, theirs wire.Hello, err error) {
	link, answer, err := o.cfg.Dialer.Dial(ctx, addr, ours.Encode())
	if err != nil {
		return nil, theirs, err
	}
	if theirs, err = wire.DecodeHello(answer); err == nil {
		err = o.cfg.Authorize(link, theirs.ID)
	}
	// Addresses get reused. Were one node to answer for another, its vote would count twice.
	if err == nil && id != "" && theirs.ID != id {
		err = fmt.Errorf("the node at %q is %q, not %q", addr, theirs.ID, id)
	}
	if err != nil {
		_ = link.Close()
		return nil, theirs, err
	}
	return link, theirs, nil
}
