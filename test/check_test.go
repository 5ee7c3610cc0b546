package test

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
)

func rejecting(bad string) func([]byte) error {
	return func(cmd []byte) error {
		if string(cmd) == bad {
			return errors.New("not on the menu")
		}
		return nil
	}
}

func TestCheckRefusesTheMiddleOfThreeAndKeepsItOutOfTheLog(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Configure: func(c *raftonce.Config) { c.Check = rejecting("unwanted") }})
	var sawGood, sawBad atomic.Bool
	c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		sawGood.CompareAndSwap(false, carries(rpc, "third"))
		sawBad.CompareAndSwap(false, carries(rpc, "unwanted"))
		return pass
	})
	client := c.Dial("client")

	pendings := acceptAll(t, client, []string{"first", "unwanted", "third"})
	wantReply(t, pendings[0], "1")
	_, err := pendings[1].Wait(bounded(t))
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrRejected)
	if !strings.Contains(err.Error(), "not on the menu") {
		t.Errorf("the error %q does not give the check's reason", err)
	}
	wantReply(t, pendings[2], "2")
	submit(t, client, "fourth", "3")
	wantEverywhere(t, c, "first", "third", "fourth")
	if !sawGood.Load() || sawBad.Load() {
		t.Errorf("replicated the good command: %t; the refused one: %t", sawGood.Load(), sawBad.Load())
	}
}

func TestCheckRefusesAnyPartOfOneBatch(t *testing.T) {
	t.Parallel()
	service := newList()
	raw := rawOpen(t, startAlone(t, raftonce.Config{Service: service, Check: rejecting("no")}).Addr())
	var want []string
	for i, cmds := range [][]string{{"no", "a", "b"}, {"c", "no", "d"}, {"e", "f", "no"}, {"no", "no", "no"}} {
		raw.send(batch(0, uint64(3*i+1), cmds...))
		acks := as[*wire.Acks](t, raw.next())
		if len(acks.Replies) != len(cmds) {
			t.Fatalf("%q got %d acks", cmds, len(acks.Replies))
		}
		for j, cmd := range cmds {
			if _, err := outcomeOf(t, acks.Replies[j]); cmd == "no" {
				wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrRejected)
			} else {
				must(t, err)
				want = append(want, cmd)
			}
		}
	}
	wantItems(t, service, want...)
}

func TestRetryThatTheCheckRefusesStillGetsTheFirstReply(t *testing.T) {
	t.Parallel()
	var strict atomic.Bool
	c := startCluster(t, clustertest.Config{Nodes: 1, Configure: func(c *raftonce.Config) {
		c.Check = func([]byte) error {
			if strict.Load() {
				return errors.New("closed for the day")
			}
			return nil
		}
	}})
	client := c.Dial("client")
	lost, reconnect := loseAck(c, "client")
	pending := accept(t, client, "just in time")
	harness.Receive(t, "the ack to be lost", lost)

	strict.Store(true)
	reconnect()
	wantReply(t, pending, "1")
	_, err := client.Submit(bounded(t), []byte("too late"))
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrRejected)
	wantEverywhere(t, c, "just in time")
}

func TestCheckThatPanicsRefusesCommandsAndNothingElse(t *testing.T) {
	t.Parallel()
	service := newScript()
	node := startAlone(t, raftonce.Config{Service: service, Check: func([]byte) error { panic(strings.Repeat("long ", 1000)) }})
	client := dialAs(t, node, "name")

	_, err := client.Submit(bounded(t), []byte("from a client"))
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrRejected)
	_, err = node.Apply(bounded(t), []byte("from the node"))
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrRejected)

	subscribe(t, client)
	must(t, client.DeleteName(bounded(t)))
	wantAnswer(t, client, "count", "0")
}

func TestCheckThatHangsCostsNeitherTheSessionNorTheSubscription(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	started, release := queue.NewBell(), make(chan struct{})
	node := startAlone(t, raftonce.Config{Service: newScript(), SessionTTL: ttl, Check: func(cmd []byte) error {
		if string(cmd) == "slow" {
			started.Ring()
			<-release
		}
		return nil
	}})
	client, publisher := dial(t, node.Addr()), dial(t, node.Addr())
	subscription := subscribe(t, client)
	pending := accept(t, client, "slow")
	harness.Receive(t, "the check to start", started)

	perform(t, publisher, sends(client, "news")...)
	wantEvents(t, subscription, "news")
	harness.WaitFor(t, "the event's floor to reach the log", func() bool { return node.Status().Events == 0 })
	elapse(2 * ttl)
	close(release)
	_, err := pending.Wait(bounded(t))
	must(t, err)
}

func TestStartOfALongBatchIsAckedWhileItsEndIsStillChecked(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	defer close(release)
	raw := rawOpen(t, startAlone(t, raftonce.Config{Service: newList(), Check: func(cmd []byte) error {
		if string(cmd) == "slow" {
			<-release
		}
		return nil
	}}).Addr())
	raw.send(batch(0, 1, append(slices.Repeat([]string{"quick"}, 100), "slow")...))
	if acks := as[*wire.Acks](t, raw.next()); acks.First != 1 {
		t.Fatalf("the first ack is for number %d", acks.First)
	}
}

func TestNodeThatDoesNotLeadRunsNoCheck(t *testing.T) {
	t.Parallel()
	own := listen(t)
	node, err := raftonce.Start(raftonce.Config{
		ID: "a", Dir: t.TempDir(), Listener: own, Peers: map[string]string{"a": own.Addr().String(), "mute": listen(t).Addr().String()},
		Service: newList(), Check: rejecting("no"), Logger: quiet,
	})
	must(t, err)
	_, err = node.Apply(bounded(t), []byte("no"))
	must(t, node.Close())
	wantOutcome(t, err, raftonce.ErrNotApplied, raft.ErrNotLeader)
}
