package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

// upgradeWrite is a handler of the old release or of the new, whichever m runs.
// It reports whether the key was honoured.
func upgradeWrite(ctx context.Context, m ownMember, cmd string) (keyed bool, err error) {
	if m.node == nil {
		return false, m.raft.Apply([]byte(cmd), patience).Error()
	}
	if _, err = m.node.Apply(ctx, []byte(cmd), raftonce.WithKey(cmd)); !errors.Is(err, raftonce.ErrNotEnabled) {
		return true, err
	}
	_, err = m.node.Apply(ctx, []byte(cmd))
	return false, err
}

func TestLiveClusterIsUpgradedNodeByNodeFromUnwrappedData(t *testing.T) {
	t.Parallel()
	var (
		c       ownCluster
		leader  = c.found(t, 3)
		acks    atomic.Int64
		writers sync.WaitGroup

		routing sync.RWMutex // held for reading during each write
		target  = *leader

		mu    sync.Mutex
		acked = map[string]bool{} // whether with its key
	)
	ctx, stop := context.WithCancel(bounded(t))
	defer writers.Wait()
	defer stop()
	for w := range 4 {
		writers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				cmd := fmt.Sprintf("w%d.%d", w, i)
				routing.RLock()
				keyed, err := upgradeWrite(bounded(t), target, cmd)
				routing.RUnlock()
				if err != nil {
					t.Errorf("%s: %v", cmd, err)
					return
				}
				mu.Lock()
				acked[cmd] = keyed
				mu.Unlock()
				acks.Add(1)
			}
		})
	}
	writesGoOn := func() {
		t.Helper()
		goal := acks.Load() + 20
		harness.WaitFor(t, "more writes", func() bool { return acks.Load() >= goal || t.Failed() })
	}
	// Writes wait while the lead moves, as they would behind a proxy.
	lead := func(m *ownMember) {
		routing.Lock()
		defer routing.Unlock()
		c.wantEverywhere(leader.fsm.all()...)
		must(t, leader.raft.LeadershipTransferToServer(raft.ServerID(m.id), raft.ServerAddress(m.id)).Error())
		harness.WaitFor(t, "the lead to move", func() bool { return m.raft.State() == raft.Leader })
		leader, target = m, *m
	}
	wantPlainSnapshot := func(m *ownMember) {
		t.Helper()
		harness.WaitFor(t, "a command to apply", func() bool { return m.fsm.applyCalls() > 0 })
		if _, whole := m.snapshot(t); !json.Valid(whole) {
			t.Fatalf("the snapshot of %s is not the FSM's own: %.40q", m.id, whole)
		}
	}

	writesGoOn()
	for _, m := range c.members {
		wantPlainSnapshot(m)
	}
	c.wrap = wrapOwn()
	for range c.members {
		// Each upgraded node leads next, so old followers replicate a new leader.
		m := c.followerOf(leader)
		c.restart(m)
		writesGoOn()
		lead(m)
		writesGoOn()
		wantPlainSnapshot(m)
	}
	_, err := raftonce.Dial(bounded(t), c.clientOf(leader))
	if !errors.Is(err, raftonce.ErrNotEnabled) {
		t.Fatalf("Dial before Enable gave the error %v", err)
	}
	for _, m := range c.members {
		if n := m.markedEntries(t); n > 0 {
			t.Fatalf("%s has %d marked entries before Enable", m.id, n)
		}
	}

	must(t, leader.node.Enable(bounded(t)))
	writesGoOn()
	stop()
	writers.Wait()
	all := leader.fsm.all()
	if !slices.Equal(slices.Sorted(slices.Values(all)), slices.Sorted(maps.Keys(acked))) {
		t.Fatalf("the FSM has %d commands, which are not the %d that were acked", len(all), len(acked))
	}

	lead(c.followerOf(leader))
	retries := 0
	for cmd, keyed := range acked {
		if keyed {
			if retries++; !applyKeyed(t, leader.node, cmd, cmd).Replayed {
				t.Fatalf("%s ran again", cmd)
			}
		}
	}
	if retries == 0 || leader.markedEntries(t) == 0 {
		t.Fatal("no write used its key after Enable")
	}
	c.wantEverywhere(all...)
}

func TestKeyBeforeEnableIsNotAppliedAndLeavesNoMark(t *testing.T) {
	t.Parallel()
	c := ownCluster{wrap: wrapOwn(), attach: raftonce.AttachConfig{SessionTTL: 10 * time.Millisecond}}
	m := c.found(t, 1)
	_, err := m.node.Apply(bounded(t), []byte("keyed"), raftonce.WithKey("k"))
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrNotEnabled)
	result, err := m.node.Apply(bounded(t), []byte("plain"))
	must(t, err)
	if wantRan(t, result, 1); result.Index != m.fsm.last.Load() || m.markedEntries(t) > 0 {
		t.Fatalf("got %+v for the entry %d, and %d marked entries", result, m.fsm.last.Load(), m.markedEntries(t))
	}

	// Enable lasts, and may be repeated.
	must(t, errors.Join(m.node.Enable(bounded(t)), m.node.Enable(bounded(t))))
	c.restart(m)
	wantRan(t, applyKeyed(t, c.elect().node, "keyed", "k"), 2)
}
