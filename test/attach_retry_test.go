package test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/typed"
)

func TestAttachedKeyOutlivesFailoverSnapshotAndRestart(t *testing.T) {
	t.Parallel()
	c := ownCluster{tune: func(config *raft.Config) { config.TrailingLogs = 0 }}
	old := c.enabled(t, 3)
	first := applyKeyed(t, old.node, "a", "ka")
	if wantRan(t, first, 1); first.Index != old.fsm.last.Load() {
		t.Fatalf("the result has the index %d, and the FSM saw %d", first.Index, old.fsm.last.Load())
	}

	c.stop(old)
	leader := c.elect()
	wantReplayOf(t, applyKeyed(t, leader.node, "a", "ka"), first)
	second := applyKeyed(t, leader.node, "b", "kb")
	wantRan(t, second, 2)

	// The old leader can learn of the second key only from a snapshot.
	leader.snapshot(t)
	c.restart(old)
	c.wantEverywhere("a", "b")
	harness.WaitFor(t, "the old leader to have both keys", func() bool { return old.node.Status().Keys == 2 })

	for _, m := range c.members {
		c.stop(m)
	}
	c.restart(old)
	c.restart(leader)
	if keys := leader.node.Status().Keys; keys != 2 {
		t.Fatalf("the snapshot gave %d keys; want 2", keys)
	}
	leader = c.elect()
	wantReplayOf(t, applyKeyed(t, leader.node, "a", "ka"), first)
	wantReplayOf(t, applyKeyed(t, leader.node, "b", "kb"), second)
	wantKeyedReply(t, dialWith(t, c.clientOf(leader)), "b", "kb", "2")
	c.wantEverywhere("a", "b")
}

func TestClientOfAttachedNodesKeepsItsOrderAcrossAFailover(t *testing.T) {
	t.Parallel()
	var c ownCluster
	leader := c.enabled(t, 3)
	client := dialWith(t, c.clientOf(c.followerOf(leader)))
	cmds := numbered("c", 60)
	pendings := acceptAll(t, client, cmds[:40])
	wantReply(t, pendings[0], "1")
	c.stop(leader)
	pendings = append(pendings, acceptAll(t, client, cmds[40:])...)
	c.elect()
	wantPositions(t, pendings, 1)
	c.wantEverywhere(cmds...)
}

func TestClientOfAnAttachedNodeGetsEachKindOfResponse(t *testing.T) {
	t.Parallel()
	c := ownCluster{attach: raftonce.AttachConfig{Limits: raftonce.Limits{MaxMessageBytes: 100}}}
	client := dial(t, c.enabled(t, 1).node.Addr())
	submit(t, client, "nil", "")
	_, err := client.Submit(bounded(t), []byte("error"))
	wantOutcome(t, err, errApplied)
	wantNamed(t, err, errOwn.Error())
	_, err = client.Submit(bounded(t), []byte("receipt"))
	wantOutcome(t, err, errApplied, raftonce.ErrUnstorable)
	_, err = client.Submit(bounded(t), make([]byte, 101))
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrTooLarge)
	submit(t, client, "", "4")
	c.wantEverywhere("nil", "error", "receipt", "")
}

func TestResponsesThatNeedNoCodecAreReplayed(t *testing.T) {
	t.Parallel()
	var c ownCluster
	node := c.enabled(t, 1).node
	none := applyKeyed(t, node, "nil", "k1")
	wantReplayOf(t, applyKeyed(t, node, "nil", "k1"), raftonce.Result{Index: none.Index})

	// The FSM's error is its response, and only the first has its type.
	first, _ := applyKeyed(t, node, "error", "k2").Response.(error)
	again, _ := applyKeyed(t, node, "error", "k2").Response.(error)
	if !errors.Is(first, errOwn) {
		t.Fatalf("got the response %v", first)
	}
	wantNamed(t, again, errOwn.Error())

	// A caller that changes its response does not change the stored one.
	for range 3 {
		reply := applyKeyed(t, node, "a", "k3").Response.([]byte)
		if string(reply) != "3" {
			t.Fatalf("got the response %q", reply)
		}
		clear(reply)
	}
	c.wantEverywhere("nil", "error", "a")
}

func TestResponseThatCannotBeStoredIsAnErrorOfACommandThatApplied(t *testing.T) {
	t.Parallel()
	var c ownCluster
	node := c.enabled(t, 1).node
	for cmd, cause := range map[string]error{"receipt": raftonce.ErrUnstorable, "large": raftonce.ErrTooLarge} {
		for _, retry := range []bool{false, true} {
			result, err := node.Apply(bounded(t), []byte(cmd), raftonce.WithKey(cmd))
			wantOutcome(t, err, errApplied, cause)
			if result.Replayed != retry || (result.Response == nil) != retry || result.Index == 0 {
				t.Fatalf("%s: replayed is %v, the index %d and the response a %T", cmd, result.Replayed, result.Index, result.Response)
			}
		}
	}
	// With no key, nothing needs storing.
	if result, err := node.Apply(bounded(t), []byte("receipt")); err != nil || result.Response != (ownReceipt{3}) {
		t.Fatalf("got %+v and the error %v", result, err)
	}
}

func TestCodecGivesARetryTheResponseWithItsType(t *testing.T) {
	t.Parallel()
	c := ownCluster{wrap: wrapOwn(fsm.WithCodec(typed.Codec[ownReceipt]()))}
	m := c.enabled(t, 1)
	receipt, plain := applyKeyed(t, m.node, "receipt", "k1"), applyKeyed(t, m.node, "a", "k2")
	if receipt.Response != (ownReceipt{1}) {
		t.Fatalf("got %+v", receipt)
	}
	m.snapshot(t)
	c.restart(m)
	wantReplayOf(t, applyKeyed(t, c.elect().node, "receipt", "k1"), receipt)
	wantReplayOf(t, applyKeyed(t, m.node, "a", "k2"), plain)

	c.wrap = wrapOwn()
	c.restart(m)
	_, err := c.elect().node.Apply(bounded(t), []byte("receipt"), raftonce.WithKey("k1"))
	wantOutcome(t, err, errApplied, raftonce.ErrUnstorable)
	wantNamed(t, err, "no codec")
}

func TestEachCommandEntryIsAppliedOrReportedAsSkipped(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var heard []uint64
	hear := func(index uint64) {
		mu.Lock()
		defer mu.Unlock()
		heard = append(heard, index)
	}
	c := ownCluster{wrap: func(f *ownFSM) raft.FSM {
		f.then = func(*raftonce.Context, string) ([]byte, error) {
			hear(f.last.Load())
			return nil, nil
		}
		return wrapOwn(fsm.WithSkipped(hear))(f)
	}}
	m := c.enabled(t, 1)
	applyKeyed(t, m.node, "a", "k")
	applyKeyed(t, m.node, "a", "k")
	client := dial(t, m.node.Addr())
	submit(t, client, "b", "2")
	must(t, errors.Join(client.Close(), m.node.Close(), m.raft.Apply([]byte("c"), patience).Error()))

	var want []uint64
	for index := range m.raft.LastIndex() {
		var l raft.Log
		if must(t, m.bolt.GetLog(index+1, &l)); l.Type == raft.LogCommand {
			want = append(want, l.Index)
		}
	}
	if !slices.Equal(heard, want) {
		t.Fatalf("heard of the entries %v; want %v", heard, want)
	}
	wantItems(t, &m.fsm.list, "a", "b", "c")
}

func TestOperatorsRestoreStopsNoNode(t *testing.T) {
	t.Parallel()
	var c ownCluster
	leader := c.enabled(t, 3)
	kept := applyKeyed(t, leader.node, "a", "ka")
	meta, ours := leader.snapshot(t)
	inner, err := fsm.InnerSnapshot(bytes.NewReader(ours))
	must(t, err)
	plain, err := io.ReadAll(inner)
	must(t, err)
	restore := func(backup []byte) {
		t.Helper()
		meta.Size = int64(len(backup))
		must(t, leader.raft.Restore(meta, bytes.NewReader(backup), patience))
	}
	// A restore can cost a call its entry, so each is retried.
	insist := func(cmd, key string) (result raftonce.Result) {
		t.Helper()
		harness.WaitFor(t, cmd+" to apply", func() bool {
			result, err = leader.node.Apply(bounded(t), []byte(cmd), raftonce.WithKey(key))
			return err == nil
		})
		return result
	}

	applyKeyed(t, leader.node, "b", "kb")
	c.wantEverywhere("a", "b")
	restore(plain)
	insist("a", "ka") // a plain snapshot has no keys
	c.wantEverywhere("a", "a")

	restore(ours)
	wantReplayOf(t, insist("a", "ka"), kept)
	insist("b", "kb")
	c.wantEverywhere("a", "b")

	c.restart(c.followerOf(leader))
	insist("c", "kc")
	c.wantEverywhere("a", "b", "c")
}

// ownBatcher is an ownFSM that takes batches.
type ownBatcher struct {
	*ownFSM
	largest atomic.Int64
}

func (b *ownBatcher) ApplyBatch(logs []*raft.Log) []any {
	responses, commands := make([]any, len(logs)), int64(0)
	for i, l := range logs {
		if l.Type == raft.LogCommand {
			responses[i] = b.ownFSM.Apply(l)
			commands++
		}
	}
	b.largest.Store(max(b.largest.Load(), commands))
	return responses
}

func (*ownBatcher) Apply(*raft.Log) any {
	panic("raft never calls Apply on an FSM that has ApplyBatch")
}

func TestConcurrentKeyedCallsReachABatchingFSMInBatches(t *testing.T) {
	t.Parallel()
	var batcher ownBatcher
	c := ownCluster{wrap: func(f *ownFSM) raft.FSM {
		batcher.ownFSM = f
		return fsm.Wrap(&batcher)
	}}
	m := c.enabled(t, 1)
	var want []string
	harness.WaitFor(t, "a batch of several commands", func() bool {
		round := numbered(strconv.Itoa(len(want))+".", 32)
		var callers sync.WaitGroup
		var firsts atomic.Int64
		for _, cmd := range slices.Concat(round, round) {
			callers.Go(func() {
				result, err := m.node.Apply(bounded(t), []byte(cmd), raftonce.WithKey(cmd))
				if reply, _ := result.Response.([]byte); err != nil || string(reply) != strconv.Itoa(1+slices.Index(m.fsm.all(), cmd)) {
					t.Errorf("%s: got %+v and the error %v", cmd, result, err)
				} else if !result.Replayed {
					firsts.Add(1)
				}
			})
		}
		callers.Wait()
		if want = append(want, round...); firsts.Load() != 32 || len(m.fsm.all()) != len(want) {
			t.Fatalf("%d of 32 keys ran for the first time, and the FSM has %d of %d commands", firsts.Load(), len(m.fsm.all()), len(want))
		}
		return batcher.largest.Load() > 1
	})
}
