package leader

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wire"
)

// Cluster is what the server needs to know of the other members.
type Cluster interface {
	// Address returns where clients can reach a member, or "".
	Address(raft.Server) string
	// Incarnation identifies the cluster. It is zero if that is not ours to say.
	Incarnation() [16]byte
	// Versions is the lowest of what the members run.
	Versions() wire.Versions
	// Leader returns the member that leads, as far as this node knows, and Leads whether
	// that is this node. Raft itself may not know, if its disk hangs.
	Leader() raft.Server
	Leads() bool
	// News wakes its one reader when those, or an address, may have changed without raft.
	News() <-chan struct{}
	// StepAside makes another member lead, unless it finds that this one can append after all.
	StepAside(ctx context.Context) error
}

// spell is what outlives a term within one term of raft's.
type spell struct {
	number   uint64
	restores atomic.Uint64 // the machine's count, as of the last Restore record
	refusing time.Time     // since when no append has worked; zero if one has
}

// refused notes that a term ended while raft still leads. If appends have failed
// for longer than a transfer can last, the node steps aside.
func (s *Server) refused(sp *spell, t *term) {
	cause := context.Cause(t.ctx)
	s.Log.Debug("an append failed", "error", cause)
	if sp.refusing.IsZero() || t.landed.Load() {
		sp.refusing = time.Now()
	}
	if time.Since(sp.refusing) < 3*s.Raft.ReloadableConfig().ElectionTimeout {
		return
	}
	sp.refusing = time.Now()
	ctx, cancel := context.WithTimeout(s.closing, drainTimeout)
	defer cancel()
	s.Log.Error("this node leads but cannot append; stepping aside if that lasts", "error", errors.Join(cause, s.Cluster.StepAside(ctx)))
}

// Ready says why the node can neither serve clients nor send them to one that
// can, or is nil.
func (s *Server) Ready() error {
	if s.Cluster.Leads() {
		if t, _ := s.current(); t != nil && t.ctx.Err() == nil {
			select {
			case <-t.ready:
				return nil
			default:
			}
		}
		return errors.New("it leads, but has not appended an entry yet")
	}
	if !s.followsLeader() {
		return errors.New("it knows of no leader")
	}
	return nil
}
