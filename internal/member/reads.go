package member

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/readindex"
	"github.com/raftonce/raftonce/internal/tcp"
)

const (
	// readTimeout bounds one question for an index. The next goes on a new connection.
	readTimeout = 10 * time.Second
	// leaderLook is the time between looks at who leads, while a question is under way.
	leaderLook = 20 * time.Millisecond
)

// Reads is both ends of a follower's question for the index that a read must wait for. Unlike other requests, these
// follow each other on one connection.
type Reads struct {
	*node
	// Lead answers on the leader. It is set before the port opens.
	Lead readindex.Ask

	// These belong to Ask.
	link *tcp.Conn // or nil
	to   raft.ServerID
}

type readAnswer struct {
	Index *uint64 `json:"index,omitempty"`
	Error string  `json:"error,omitempty"`
}

// Ask asks whoever leads. Calls must not overlap.
func (r *Reads) Ask(ctx context.Context) (uint64, error) {
	leader := r.Roster.Leader()
	if leader.ID != r.to {
		r.HangUp()
	}
	if r.Roster.Leads() {
		return r.Lead(ctx)
	} else if leader.ID == "" {
		return 0, errors.New("this node knows of no leader")
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() { // a leader that has frozen must not be waited for once it has a successor
		for look := time.Tick(leaderLook); r.Roster.Leader().ID == leader.ID; {
			select {
			case <-look:
			case <-ctx.Done():
				return
			}
		}
		cancel()
	})
	index, err := r.call(ctx, leader)
	if err != nil || ctx.Err() != nil {
		r.HangUp()
	}
	return index, err
}

func (r *Reads) call(ctx context.Context, leader raft.Server) (uint64, error) {
	if r.link == nil {
		link, unmet, err := r.others.dial(ctx, string(leader.ID), r.Roster.Address(leader))
		if r.link, r.to = link, leader.ID; err != nil || unmet != nil {
			return 0, fmt.Errorf("cannot ask the leader, %q: %w", leader.ID, errors.Join(err, unmet))
		}
	}
	switch a, err := tcp.CallJSON[readAnswer](ctx, r.link, request{Op: opRead, ID: r.ID}); {
	case err != nil:
		return 0, fmt.Errorf("no answer from the leader, %q: %w", leader.ID, err)
	case strings.HasPrefix(a.Error, unknownRequest):
		return 0, readindex.FinalError{Err: fmt.Errorf("the leader, %q, runs a release that cannot serve a follower's read; upgrade it", leader.ID)}
	case a.Index == nil:
		return 0, fmt.Errorf("node %q says: %q", leader.ID, a.Error)
	default:
		return *a.Index, nil
	}
}

// HangUp must not overlap with Ask.
func (r *Reads) HangUp() {
	if r.link != nil {
		_ = r.link.Close()
	}
	r.link, r.to = nil, ""
}

// serve answers a question that has been read, and each that follows within the time for a request.
func (r *Reads) serve(link *tcp.Conn) {
	for {
		ctx, cancel := context.WithTimeout(r.ctx, readTimeout)
		index, err := r.Lead(ctx)
		cancel()
		a := readAnswer{Index: &index}
		if err != nil {
			a = readAnswer{Error: err.Error()}
		}
		if tcp.SendJSON(link, a) != nil {
			return
		}
		if req, err := tcp.AcceptRequest[request](link); err != nil || req.Op != opRead {
			return
		}
	}
}
