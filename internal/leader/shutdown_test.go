package leader

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// dyingRaft is shut down while a barrier waits, and lets that pass.
type dyingRaft struct {
	Raft
	gone atomic.Bool
}

func (r *dyingRaft) Barrier(timeout time.Duration) raft.Future {
	time.Sleep(time.Second)
	r.gone.Store(true)
	return r.Raft.Barrier(timeout)
}

func (r *dyingRaft) State() raft.RaftState {
	if r.gone.Load() {
		return raft.Shutdown
	}
	return r.Raft.State()
}

// It would run effects that the entries which raft has skipped say are done.
func TestLeaderDoesNotServeAfterABarrierThatPassedAsRaftShutDown(t *testing.T) {
	inBubble(t, func(c *Config) { c.Raft = &dyingRaft{Raft: c.Raft} }, func(t *testing.T, n *node) {
		l, _ := n.leadership()
		time.Sleep(2 * time.Second)
		if synctest.Wait(); l.isServing() {
			t.Error("it serves")
		}
	})
}

func TestCallThatIsLeftToTheNextStartSaysThatTheNodeIsClosed(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, n *node) {
		call := n.apply(t.Context(), wire.Command{})
		e := n.wantInFlight(1)[0]
		e.response = replica.ErrLeftOver
		close(e.done)
		if err := <-call; !errors.Is(err, ack.ErrUnknownOutcome) || !errors.Is(err, wire.ErrClosed) || !errors.Is(err, raft.ErrRaftShutdown) {
			t.Errorf("the call has got: %v", err)
		}
	})
}
