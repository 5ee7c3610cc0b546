package admin

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/backup"
	"github.com/raftonce/raftonce/internal/wire"
)

func (s *Server) obey(ctx context.Context, req request, out *line) (a answer, err error) {
	if err := req.check(); err != nil {
		return a, err
	}
	switch req.Op {
	case opStatus:
		a.Status = s.complete(Describe(s.member.Machine, s.leader, s.ready))
	case opSnapshot:
		out.note("taking a snapshot")
		a.Snapshot, err = s.snapshot(ctx)
	case opAdd:
		err = s.add(ctx, req, out)
	case opRemove:
		err = s.remove(ctx, req.ID)
	case opTransfer:
		a.Leader, err = s.transfer(ctx, req.ID)
	case opMend:
		out.note("sending the leader's state")
		err = s.mend(ctx, req.ID)
	case opSessions:
		a.Sessions, err = s.sessions(ctx, req.After)
	case opEnd:
		err = s.evict(ctx, &wire.Evict{Epoch: req.Epoch}, fmt.Sprintf("no live session has the epoch %d", req.Epoch))
	case opDeleteName:
		err = s.evict(ctx, &wire.Evict{Name: string(req.Name)}, fmt.Sprintf("there is no name %q", req.Name))
	case opEffects:
		a.Effects, err = s.effects(ctx, "", req.After)
	case opLane:
		a.Effects, err = s.effects(ctx, string(req.Name), req.After)
	case opLanes:
		a.Effects, err = s.fronts(ctx, req.After)
	case opSkipLane:
		err = s.skipLane(ctx, string(req.Name))
	case opResetLink:
		err = s.leader.ResetLink(ctx, string(req.Name))
	case opSkip:
		err = s.skip(ctx, req.ID)
	case opBackup:
		out.note("taking a snapshot")
		err = backup.Take(ctx, s.member, s.leader, out)
	default:
		err = fmt.Errorf("%s %q; it runs an older release than the tool", unknownRequest, req.Op)
	}
	return a, err
}

func (s *Server) snapshot(ctx context.Context) (none Snapshot, _ error) {
	// Raft takes no snapshot while the last entry is a configuration.
	if err := s.leader.Barrier(ctx); err != nil && !errors.Is(err, raft.ErrNotLeader) {
		return none, err
	}
	if _, err := s.member.Snapshot(ctx); err != nil && !errors.Is(err, raft.ErrNothingNewToSnapshot) {
		return none, err
	}
	newest, err := s.member.Disk.Newest()
	return Snapshot{Node: s.member.ID, Index: newest.Index, Bytes: newest.Size}, err
}

func (s *Server) sessions(ctx context.Context, after uint64) (page []Session, err error) {
	if err := s.leader.Barrier(ctx); err != nil {
		return nil, err
	}
	all, err := s.member.Machine.Sessions(after, maxPage)
	for _, one := range all {
		page = append(page, Session{
			Epoch: one.Epoch, Name: one.Name, RawName: unlessText(one.Name), Live: one.Live, Cursor: start(one.Cursor), CursorBytes: len(one.Cursor),
			Idle: one.Idle, Last: one.Last, Unacked: one.Unacked, Subscribed: one.Subscribed, Events: one.Events,
		})
	}
	return page, err
}

func unlessText(name string) []byte {
	if utf8.ValidString(name) {
		return nil
	}
	return []byte(name)
}

func start(b []byte) []byte { return b[:min(len(b), maxBody)] }

// evict has a barrier first, so that a node which no longer leads says so while it is
// certain that nothing was done.
func (s *Server) evict(ctx context.Context, record *wire.Evict, unknown string) error {
	if err := s.leader.Barrier(ctx); err != nil {
		return err
	}
	verdict, err := s.leader.Order(ctx, record)
	if err == nil && verdict.NotFound {
		err = errors.New(unknown)
	}
	return err
}
