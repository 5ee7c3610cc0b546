package member

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// Greet answers another node, and returns the function that serves it.
func (m *Member) Greet(link *tcp.Conn, theirs wire.Hello) (serve func(), err error) {
	m.callers.note(theirs)
	unmet := m.others.meet(m.ctx, theirs)
	switch {
	case theirs.Purpose == wire.ForPeer:
		return func() { m.servePeer(link, unmet) }, nil // anyone may ask what this node is
	case unmet != nil:
		return nil, &tcp.RefusedError{Reason: unmet.Error()}
	}
	if err := m.others.awaitUnique(m.ctx); err != nil {
		return nil, err
	}
	if err := m.admissions.checkBoth(theirs); err != nil { // news may have come during that wait
		return nil, &tcp.RefusedError{Reason: err.Error()}
	}
	return func() {
		// A recording would look like a sign of life, and get its sender refused as a twin when that restarts.
		if theirs.Confirms() && link.Challenge() != nil {
			return
		}
		defer m.watcher.Track(raft.ServerID(theirs.ID))()
		m.network.streams.Serve(raft.ServerID(theirs.ID), admitted{link, m.admissions, theirs})
	}, nil
}

// servePeer answers one request. unmet is meet's verdict on its sender.
func (m *Member) servePeer(link *tcp.Conn, unmet error) {
	req, err := tcp.AcceptRequest[request](link)
	if err != nil {
		return
	}
	if req.Op == opRead && unmet == nil {
		m.Reads.serve(link)
		return
	}
	ctx, cancel := context.WithTimeout(m.ctx, changeTimeout)
	defer cancel()
	if unmet == nil && req.Starting {
		unmet = m.checkStart(ctx, req.ID)
	}
	if unmet == nil {
		unmet = m.admissions.note(req.Successors)
	}
	if errors.Is(unmet, errUnstored) || errors.Is(unmet, context.Canceled) {
		return // an answer says that the caller's news is on disk here
	}
	a := answer{Successors: m.admissions.known()}
	if twin := new(twinError); errors.As(unmet, &twin) {
		a.Twin = twin.addr
	}
	if member, listed := m.Roster.find(req.ID); listed {
		a.Listed = string(member.Address)
	}
	switch req.Op {
	case opProfile:
	case opRead:
		err = unmet
	case opWitness:
		if err = unmet; err == nil {
			a.Position = m.watcher.Witness(ctx, req.Term, raft.ServerID(req.ID), req.Position)
		}
	case opAdmit:
		a.Admission, err = m.Membership.admit(ctx, req)
	case opIntroduce:
		if err = unmet; err == nil {
			a.Position, err = m.Membership.introduce(ctx, req.ID)
		}
	case opPromote:
		if err = unmet; err == nil {
			err = m.Membership.promote(ctx, req.ID)
		}
	default:
		err = fmt.Errorf("%s %q", unknownRequest, req.Op)
	}
	if a.Profile = m.Profile(); err != nil {
		a.Error = err.Error()
	}
	_ = tcp.SendJSON(link, a) // the other side will ask again
}

// checkStart refuses a member that has yet to speak raft, if raft is talking to it.
func (m *Member) checkStart(ctx context.Context, id string) error {
	if member, known := m.Roster.find(id); known && m.network.Answers(ctx, raft.ServerID(id), m.round()/2) {
		return &twinError{id, m.Roster.Address(member)}
	}
	return nil
}
