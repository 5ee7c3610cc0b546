package member

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/storage"
)

// Mend replaces a follower's state with that of this node, which must lead.
//
// A follower takes only a snapshot of an entry that it has not applied. So it hears of no commit
// until one has been taken and sent. It stores entries meanwhile, and counts towards the quorum.
func (m *Member) Mend(ctx context.Context, id string) error {
	// Raft makes a snapshot's members the follower's latest, even if its log has later ones.
	term := m.Raft.CurrentTerm()
	return m.Membership.change(ctx, func() error { return m.mend(ctx, id, term) })
}

func (m *Member) mend(ctx context.Context, id string, term uint64) error {
	follower, known := m.Roster.find(id)
	switch {
	case m.Raft.CurrentTerm() != term:
		return raft.ErrNotLeader
	case !known:
		return fmt.Errorf("node %q is not a member", id)
	case id == m.ID:
		return fmt.Errorf("node %q leads, and the others are held against it; if it is the one that is wrong, first run `raftonce transfer` to one that is right", id)
	}
	if _, err := m.others.ask(ctx, id, m.Roster.Address(follower), request{Op: opProfile}); err != nil {
		return fmt.Errorf("node %q does not answer: %w", id, err)
	}
	if err := m.checkQuorumBeside(ctx, id); err != nil {
		return err
	}
	defer m.network.withheld.hold(follower.ID, m.Raft.CommitIndex())()
	err := raftapi.Await(ctx, m.Raft.Barrier(0))
	if err == nil {
		err = m.sendSnapshot(ctx, follower, term)
	}
	if err != nil {
		// As text, or the tool would turn to the next leader, whose state may be a wrong one.
		return fmt.Errorf("%s; see who leads, and mend it again", err.Error())
	}
	m.Machine.Vindicate()
	return nil
}

// checkQuorumBeside refuses a mend that would stop the cluster: a follower answers nothing while it restores.
// With two voters there is no other way.
func (m *Member) checkQuorumBeside(ctx context.Context, id string) error {
	voters := m.Roster.voters()
	all := len(voters)
	delete(voters, id)
	if answering, missing := m.countUp(ctx, voters); answering <= all/2 && missing != nil {
		return fmt.Errorf("while node %q restores, only %d of %d voters would answer, which is no quorum; first start the rest: %w", id, answering, all, missing)
	}
	return nil
}

func (m *Member) sendSnapshot(ctx context.Context, to raft.Server, term uint64) error {
	meta, content, err := m.OpenSnapshot(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	self := m.guard.EncodePeer(raft.ServerID(m.ID), m.guard.LocalAddr())
	req := &raft.InstallSnapshotRequest{
		RPCHeader:       raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(m.ID), Addr: self},
		SnapshotVersion: meta.Version, Term: term, Leader: self, Peers: []byte(raftapi.MendMark),
		LastLogIndex: meta.Index, LastLogTerm: meta.Term, Size: meta.Size,
		Configuration: raft.EncodeConfiguration(meta.Configuration), ConfigurationIndex: meta.ConfigurationIndex,
	}
	if m.Raft.CurrentTerm() != term { // the snapshot may be of a later one
		return raft.ErrLeadershipLost
	}
	var resp raft.InstallSnapshotResponse
	sent := make(chan error, 1)
	go func() { sent <- m.guard.InstallSnapshot(to.ID, to.Address, req, &resp, storage.Until(ctx, content)) }()
	select {
	case err = <-sent:
	case <-ctx.Done(): // that call waits for the follower's Restore
		return ctx.Err()
	}
	switch {
	case err != nil:
		return fmt.Errorf("cannot send the snapshot: %w", err)
	case resp.Term != term:
		return raft.ErrLeadershipLost
	case !resp.Success:
		return errors.New("the node has refused the snapshot; its log says why")
	}
	return nil
}

// withheld is the one follower, if any, that hears of no commit. It is safe for concurrent use.
type withheld struct {
	mu     sync.Mutex
	id     raft.ServerID
	commit uint64
}

func (w *withheld) hold(id raft.ServerID, commit uint64) (release func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.id, w.commit = id, commit
	return func() { w.hold("", 0) }
}

func (w *withheld) is(id raft.ServerID) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return id == w.id
}

// from returns req as that follower may see it.
func (w *withheld) from(id raft.ServerID, req *raft.AppendEntriesRequest) *raft.AppendEntriesRequest {
	w.mu.Lock()
	defer w.mu.Unlock()
	if id != w.id || req.LeaderCommitIndex <= w.commit {
		return req
	}
	own := *req
	own.LeaderCommitIndex = w.commit
	return &own
}
