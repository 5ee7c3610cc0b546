package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
)

// isMember goes by the latest configuration, which holds before it has committed.
func (s *Server) isMember(id string) bool {
	return slices.ContainsFunc(s.member.Roster.Members(), func(m raft.Server) bool { return string(m.ID) == id })
}

// add takes two steps, and the first stays if the second fails.
func (s *Server) add(ctx context.Context, req request, out *line) error {
	wasStranger := s.member.Raft.State() == raft.Leader && !s.isMember(req.ID)
	err := s.member.Membership.Add(ctx, req.ID, req.Addr, func(behind error) { out.note(behind.Error()) })
	if err != nil && wasStranger && s.isMember(req.ID) {
		return ack.Unknown(fmt.Errorf("node %q was being added, and may be a member with no vote yet: %w", req.ID, err))
	}
	return s.unknownIfDiskFailed(err)
}

func (s *Server) remove(ctx context.Context, id string) error {
	return s.unknownIfDiskFailed(s.member.Membership.Remove(ctx, id))
}

// A write that failed may still have reached the disk, and commit after a restart.
func (s *Server) unknownIfDiskFailed(err error) error {
	if err != nil && s.member.Disk.Err() != nil {
		return ack.Unknown(err)
	}
	return err
}

// transfer returns who leads. An operator who named nobody is content with any other
// node, even if it is not the one that this node picked.
func (s *Server) transfer(ctx context.Context, id string) (leader string, err error) {
	led := s.member.Raft.State() == raft.Leader
	err = s.member.Succession.Transfer(ctx, id)
	leader = s.member.Profile().Leader
	switch moved := led && leader != "" && leader != s.member.ID; {
	case err == nil:
		return cmp.Or(id, leader), nil
	case moved && (id == "" || id == leader) && !errors.Is(err, raft.ErrNotLeader):
		return leader, nil
	}
	return "", err
}

// mend ends with an entry, by which the follower learns at once of all that has committed meanwhile.
func (s *Server) mend(ctx context.Context, id string) error {
	err := s.leader.Barrier(ctx)
	if err == nil {
		err = s.member.Mend(ctx, id)
	}
	if err == nil {
		_ = s.leader.Barrier(ctx) // the node is mended whatever becomes of this
	}
	return err
}
