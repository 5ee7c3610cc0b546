package leader

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/outbox"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

func wantOutcome(t *testing.T, result chan error, class, cause error) {
	t.Helper()
	if synctest.Wait(); len(result) == 0 {
		t.Fatal("the call has not returned")
	}
	err := <-result
	if !errors.Is(err, class) || !errors.Is(err, cause) || (errors.Is(err, ack.ErrNotApplied) && errors.Is(err, ack.ErrUnknownOutcome)) {
		t.Errorf("got the error %v; want %v and %v", err, class, cause)
	}
}

// occupy fills the committer's slots, so that the next call stays in the inbox.
func (n *node) occupy() []*entry {
	for range entriesInFlight {
		n.apply(n.t.Context(), wire.Command{})
	}
	return n.wantInFlight(entriesInFlight)
}

func TestCallThatIsGivenUpIsNotAppliedOnlyIfRaftNeverGotIt(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, n *node) {
		ctx, cancel := context.WithCancel(t.Context())
		appended := n.apply(ctx, wire.Command{Body: []byte("appended")})
		entries := n.wantInFlight(1)
		cancel()
		wantOutcome(t, appended, ack.ErrUnknownOutcome, context.Canceled)
		n.commit(entries...)

		entries = n.occupy()
		ctx, cancel = context.WithCancel(t.Context())
		queued := n.apply(ctx, wire.Command{Body: []byte("queued")})
		cancel()
		wantOutcome(t, queued, ack.ErrNotApplied, context.Canceled)
		n.commit(entries...)
		n.commitAll()
		n.wantRun("appended", "", "", "", "")
		if held := len(n.callSlots); held != 0 {
			t.Errorf("%d slots are still held", held)
		}
	})
}

func TestRaftsErrorDecidesTheOutcomeOfACall(t *testing.T) {
	for cause, class := range map[error]error{raft.ErrNotLeader: ack.ErrNotApplied, raft.ErrLeadershipLost: ack.ErrUnknownOutcome} {
		inBubble(t, nil, func(t *testing.T, n *node) {
			result := n.apply(t.Context(), wire.Command{})
			e := n.wantInFlight(1)[0]
			n.depose()
			n.fail(e, cause)
			wantOutcome(t, result, class, cause)
		})
	}
}

// The error matches raft.ErrNotLeader, which must not pass for proof that nothing was appended.
func TestOrderThatRaftHasWhenTheNodeIsDeposedHasAnUnknownOutcome(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, n *node) {
		order, barrier := make(chan error, 1), make(chan error, 1)
		go func() {
			_, err := n.Order(t.Context(), &wire.Evict{Epoch: 1})
			order <- err
		}()
		n.wantInFlight(1)
		go func() { barrier <- n.Barrier(t.Context()) }()
		n.wantInFlight(1)
		n.depose()
		wantOutcome(t, order, ack.ErrUnknownOutcome, raft.ErrNotLeader)
		if err := <-barrier; !errors.Is(err, raft.ErrNotLeader) || errors.Is(err, ack.ErrUnknownOutcome) {
			t.Errorf("the barrier, which changes nothing, has the error %v", err)
		}
	})
}

func TestCloseWaitsForEntriesInFlightAndWithdrawsTheRest(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, n *node) {
		entries := n.occupy()
		queued := n.apply(t.Context(), wire.Command{})
		n.close()
		wantOutcome(t, queued, ack.ErrNotApplied, wire.ErrClosed)
		n.commit(entries...)
		n.wantInFlight(0)
		n.running.Wait()
	})
}

func TestEffectHandlersCallPassesTheBacklogThatWaitsForIt(t *testing.T) {
	var server atomic.Pointer[Server]
	tweak := func(cfg *Config) {
		cfg.Outbox.Handle = func(ctx context.Context, _ *outbox.Attempt) error {
			_, _, err := server.Load().Apply(ctx, wire.Command{Body: []byte("report")})
			return err
		}
	}
	inBubble(t, tweak, func(t *testing.T, n *node) {
		server.Store(n.Server)
		n.apply(t.Context(), wire.Command{Body: []byte("emit")})
		n.commit(n.wantInFlight(1)...)
		n.apply(t.Context(), wire.Command{Body: []byte("held"), Key: []byte("k")})
		n.commitAll()
		n.wantRun("emit", "report", "held")
	})
}

func TestWrappedFSMsCallsEachGetAnEntryAtOnceAndKeysNeedEnabling(t *testing.T) {
	tweak := func(cfg *Config) {
		cfg.Machine, _ = replica.Of(replica.Wrap(replica.WrapConfig{Inner: new(raft.MockFSM), Log: cfg.Log}))
	}
	inBubble(t, tweak, func(t *testing.T, n *node) {
		keyed := wire.Command{Body: []byte("a"), Key: []byte("k")}
		wantOutcome(t, n.apply(t.Context(), keyed), ack.ErrNotApplied, wire.ErrNotEnabled)
		for range 2 * entriesInFlight {
			n.apply(t.Context(), wire.Command{Body: []byte("plain")})
		}
		for _, e := range n.wantInFlight(2 * entriesInFlight) {
			if string(e.log.Data) != "plain" || e.log.Extensions != nil {
				t.Errorf("before Enable, the log has %+v", e.log)
			}
			n.commit(e)
		}

		go func() { _ = n.Enable(t.Context(), func(context.Context) error { return nil }) }()
		n.commitAll()
		result := n.apply(t.Context(), keyed)
		n.commitAll()
		if err := <-result; !errors.Is(err, wire.ErrUnstorable) { // the mock's response is an int
			t.Errorf("after Enable, a key has the error %v; want it applied", err)
		}
	})
}

func TestCallThatWaitedForASlotGoesToTheLeadershipOfThatTime(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, n *node) {
		for range maxCalls - 1 {
			n.callSlots <- struct{}{}
		}
		n.apply(t.Context(), wire.Command{})
		e := n.wantInFlight(1)[0]
		waited := n.apply(t.Context(), wire.Command{Body: []byte("waited")})
		n.fail(e, raft.ErrLeadershipTransferInProgress) // which comes to nothing
		time.Sleep(time.Second)
		n.commitAll()
		if err := <-waited; err != nil {
			t.Errorf("the node leads, and the call has failed: %v", err)
		}
	})
}

func TestOrderThatIsQueuedAtCloseIsSentOnToTheNextLeader(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, n *node) {
		entries, order := n.occupy(), make(chan error, 1)
		go func() {
			_, err := n.Order(t.Context(), &wire.Evict{Epoch: 1})
			order <- err
		}()
		synctest.Wait()
		n.close()
		n.commit(entries...)
		wantOutcome(t, order, ack.ErrNotApplied, raft.ErrNotLeader)
	})
}
