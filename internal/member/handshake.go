package member

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// maxHeard bounds what is remembered of other nodes, past and present.
const maxHeard = 8 * wire.MaxMembers

func speaksRaft(stage storage.Stage) bool {
	return stage == storage.CatchingUp || stage == storage.CaughtUp || stage == storage.Member
}

// Hello is what this node says of itself.
func (m *Member) Hello(purpose wire.Purpose) wire.Hello {
	identity := m.Identity()
	hello := wire.Hello{Purpose: purpose, ID: m.ID, Cluster: identity.Cluster, Format: wire.Format, ServiceVersion: m.ServiceVersion}
	if speaksRaft(identity.Stage) {
		hello.Addr, hello.Admission = m.Addr(), identity.Admission.Index
	}
	return hello
}

// HelloToClient names the client's own cluster if this one descends from it, so
// that the client stays to hear what became of its session.
func (m *Member) HelloToClient(theirs wire.Hello) wire.Hello {
	identity := m.Identity()
	hello := wire.Hello{Purpose: wire.ForClient, ID: m.ID, Cluster: identity.Cluster}
	if slices.Contains(identity.Ancestors, uuid.UUID(theirs.Cluster)) {
		hello.Cluster = theirs.Cluster
	}
	return hello
}

// Greet answers another node, and returns the function that serves it.
func (m *Member) Greet(link *tcp.Conn, theirs wire.Hello) (serve func(), err error) {
	m.noteStranger(theirs)
	unmet := m.meet(m.ctx, theirs)
	switch {
	case theirs.Purpose == wire.ForPeer:
		return func() { m.servePeer(link, unmet) }, nil // anyone may ask what this node is
	case unmet != nil:
		return nil, &tcp.RefusedError{Reason: unmet.Error()}
	}
	if err := m.awaitUnique(m.ctx); err != nil {
		return nil, err
	}
	return func() {
		// A recording would look like a sign of life, and get its sender refused as a twin when that restarts.
		if theirs.Confirms() && link.Challenge() != nil {
			return
		}
		defer m.watcher.Track(raft.ServerID(theirs.ID))()
		m.streams.Serve(raft.ServerID(theirs.ID), link)
	}, nil
}

// meet returns an error unless both nodes take part in one cluster's raft. If
// they do, it remembers where the other is, and what it runs.
func (m *Member) meet(ctx context.Context, theirs wire.Hello) error {
	ours := m.Identity()
	switch {
	case !speaksRaft(ours.Stage):
		return fmt.Errorf("node %q is not a member yet", m.ID)
	case theirs.Addr == "":
		return fmt.Errorf("node %q is not a member yet", theirs.ID)
	case theirs.Cluster != ours.Cluster:
		return fmt.Errorf("node %q is of cluster %s, and node %q of cluster %s", m.ID, ours.Cluster, theirs.ID, uuid.UUID(theirs.Cluster))
	case theirs.ID == m.ID || theirs.Admission < ours.Successors[theirs.ID]:
		return errReplaced(theirs.ID)
	case m.replaced():
		return errReplaced(m.ID)
	}
	if err := m.checkMove(ctx, theirs); err != nil {
		return err
	}
	if err := m.noteSuccessors(map[string]uint64{theirs.ID: theirs.Admission}); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.heard) >= maxHeard {
		clear(m.heard) // the next handshakes fill it again
	}
	if m.heard[theirs.ID].Addr != theirs.Addr {
		m.news.Ring()
	}
	m.heard[theirs.ID] = theirs
	return nil
}

// forget drops the address that a member last gave.
func (m *Member) forget(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.heard, id)
}

// Address is where a member can be reached. What it last said itself goes before
// the configuration, which cannot be changed while moved nodes find no leader.
func (m *Member) Address(member raft.Server) string {
	if string(member.ID) == m.ID {
		return m.Addr()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if hello, ok := m.heard[string(member.ID)]; ok {
		return hello.Addr
	}
	return string(member.Address)
}

// Versions is the lowest of what the members run. One that has not been heard
// from counts as running the oldest.
func (m *Member) Versions() wire.Versions {
	lowest := wire.Versions{Format: wire.Format, Service: m.ServiceVersion}
	members := m.Members()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, member := range members {
		if hello := m.heard[string(member.ID)]; string(member.ID) != m.ID {
			lowest = wire.Versions{Format: min(lowest.Format, hello.Format), Service: min(lowest.Service, hello.ServiceVersion)}
		}
	}
	return lowest
}

func (m *Member) dialRaft(ctx context.Context, member raft.Server) (*tcp.Conn, error) {
	if err := m.awaitUnique(ctx); err != nil {
		return nil, err
	}
	link, theirs, err := m.shakeHands(ctx, string(member.ID), m.Address(member), m.Hello(wire.ForRaft))
	if err != nil {
		return nil, err
	}
	if theirs.Confirms() {
		err = link.Echo(ctx)
	}
	if err == nil {
		err = m.meet(ctx, theirs)
	}
	if err != nil {
		_ = link.Close()
		return nil, err
	}
	return link, nil
}

// dial connects to node id, or to any node if that is empty. unmet is meet's verdict.
func (m *Member) dial(ctx context.Context, id, addr string) (link *tcp.Conn, unmet, err error) {
	link, theirs, err := m.shakeHands(ctx, id, addr, m.Hello(wire.ForPeer))
	if err != nil {
		return nil, nil, err
	}
	return link, m.meet(ctx, theirs), nil
}

func (m *Member) shakeHands(ctx context.Context, id, addr string, ours wire.Hello) (link *tcp.Conn, theirs wire.Hello, err error) {
	link, answer, err := m.Dialer.Dial(ctx, addr, ours.Encode())
	if err != nil {
		return nil, theirs, err
	}
	if theirs, err = wire.DecodeHello(answer); err == nil {
		err = m.Authorize(link, theirs.ID)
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
