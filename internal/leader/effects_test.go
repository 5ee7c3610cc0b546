package leader

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/outbox"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// emitsBoth emits an effect with no lane, and one with.
type emitsBoth struct{ tally }

func (*emitsBoth) Apply(c *replica.Invocation, cmd []byte) ([]byte, error) {
	if string(cmd) != "emit" {
		return nil, nil
	}
	c.Effect(nil)
	return nil, c.EffectOn("lane", nil)
}

// stallingRaft stalls one goroutine just before raft gets its entry.
type stallingRaft struct {
	*fakeRaft
	stall atomic.Bool
}

func (r *stallingRaft) ApplyLog(l raft.Log, d time.Duration) raft.ApplyFuture {
	if r.stall.CompareAndSwap(true, false) {
		time.Sleep(20 * time.Millisecond)
	}
	return r.fakeRaft.ApplyLog(l, d)
}

func (*stallingRaft) Versions() wire.Versions { return wire.Versions{Format: 2} }

func TestEntryOfTheLeadershipBeforeWakesItsLaneInThisOne(t *testing.T) {
	var plain, laned atomic.Int32
	slow := new(stallingRaft)
	inBubble(t, func(c *Config) {
		slow.fakeRaft = c.Raft.(*fakeRaft)
		c.Raft, c.Cluster, c.Machine = slow, slow, replica.New(new(emitsBoth), nil, slog.New(slog.DiscardHandler))
		c.Outbox = outbox.Config{Workers: 4, Handle: func(_ context.Context, a *outbox.Attempt) error {
			if a.Lane == "" {
				plain.Add(1)
			} else {
				laned.Add(1)
			}
			return nil
		}}
	}, func(t *testing.T, n *node) {
		n.apply(t.Context(), wire.Command{})
		n.commitAll()
		n.apply(t.Context(), wire.Command{})
		first := n.wantInFlight(1)[0]
		slow.stall.Store(true)
		emitted := n.apply(t.Context(), wire.Command{Body: []byte("emit")})
		n.fail(first, raft.ErrLeadershipTransferInProgress) // the transfer then fails
		time.Sleep(30 * time.Millisecond)
		n.commitAll()
		if err := <-emitted; err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if plain.Load() != 1 || laned.Load() != 1 {
			t.Errorf("plain handled %d, laned %d; %d effects wait", plain.Load(), laned.Load(), n.cfg.Machine.Progress().Effects)
		}
	})
}
