package test

import (
	"bytes"
	"context"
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
	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/harness"
)

type closeCounter struct {
	raft.Transport
	closed atomic.Bool
}

func (c *closeCounter) Close() error { c.closed.Store(true); return nil }

// With a real clock, since a bubble would panic at the goroutine that is left. TestMain finds that too.
func TestCloseClosesTheTransportOfANodeThatRemovedItself(t *testing.T) {
	t.Parallel()
	all, nodes, _ := startThree(t, func(a *adopter) raft.FSM {
		a.trans = &closeCounter{Transport: a.trans}
		return new(ownFSM)
	})
	i := leaderAmong(t, nodes...)
	must(t, nodes[i].Raft().RemoveServer(raft.ServerID(all[i].id), 0, 0).Error()) // ShutdownOnRemove is raft's default
	harness.Receive(t, "the node to stop", nodes[i].Done())
	must(t, nodes[i].Close())
	if !all[i].trans.(*closeCounter).closed.Load() {
		t.Fatal("Close has returned, and the transport is open")
	}
}

// sleepyFSM takes as long over "sleep" as it is told.
type sleepyFSM struct {
	ownFSM
	sleep time.Duration
}

func (f *sleepyFSM) Apply(l *raft.Log) any {
	if string(l.Data) == "sleep" {
		elapse(f.sleep)
		return nil
	}
	return f.ownFSM.Apply(l)
}

// slowCommits is a Durable whose database can time out.
type slowCommits struct {
	ownFSM
	rowsMu  sync.Mutex
	rows    map[string][]byte
	timeOut atomic.Bool
}

func (d *slowCommits) GetRow(key []byte) ([]byte, error) {
	d.rowsMu.Lock()
	defer d.rowsMu.Unlock()
	return d.rows[string(key)], nil
}

func (d *slowCommits) PutRow(key, value []byte) error {
	d.rowsMu.Lock()
	defer d.rowsMu.Unlock()
	if d.rows[string(key)] = slices.Clone(value); value == nil {
		delete(d.rows, string(key))
	}
	return nil
}

func (d *slowCommits) ScanRows(from []byte, each func(key, value []byte) bool) error {
	d.rowsMu.Lock()
	rows := maps.Clone(d.rows)
	d.rowsMu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		if key >= string(from) && !each([]byte(key), rows[key]) {
			break
		}
	}
	return nil
}

func (d *slowCommits) Commit() error {
	if d.timeOut.Load() {
		return fmt.Errorf("commit: %w", context.DeadlineExceeded)
	}
	return nil
}

func TestProposeNeverSaysThatACommittedCommandWasNotEnqueued(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a, inner := newAdopter("n1"), &slowCommits{rows: map[string][]byte{}}
		node := a.lead(t, inner)
		elapse(time.Second)
		inner.timeOut.Store(true)
		before := node.Raft().CommitIndex()
		err := node.Propose("", []byte("pay"), 0).Error()
		if node.Raft().CommitIndex() > before && errors.Is(ack.Classify(err), raftonce.ErrNotApplied) {
			t.Fatalf("the command is committed, and Propose says %q", err)
		}
	})
}

func TestNoRestCountsAgainstAKeyThatWaitsBehindASlowCommand(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		const retention, ticksInFlight = time.Hour, 10 * time.Second
		a := newAdopter("n1")
		a.cfg.Limits.KeyRetention = retention
		a.tune = func(c *raft.Config) { c.CommitTimeout = time.Second }
		node := a.lead(t, &sleepyFSM{sleep: 5 * time.Minute})
		must(t, errors.Join(node.Enable(bounded(t)), node.Propose("earlier", []byte("earlier"), 0).Error()))
		elapse(52 * time.Second)
		node.Propose("", []byte("sleep"), 0)
		first := node.Propose("k", []byte("pay"), 0)
		must(t, first.Error())
		for ran := time.Now(); time.Since(ran) < retention-ticksInFlight; elapse(retention / 500) {
			if retry := node.Propose("k", []byte("pay"), 0); retry.Index() != first.Index() {
				t.Fatalf("the key ran again %v after its first run", time.Since(ran))
			}
		}
	})
}

func TestAProposalThatOutlastsItsLeadershipCountsNoTimeTwice(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		const retention = 16 * time.Minute
		_, nodes, _ := startThree(t, func(a *adopter) raft.FSM {
			a.cfg.Limits.KeyRetention = retention
			a.tune = func(c *raft.Config) { c.CommitTimeout = time.Second }
			a.cfg.Check = func(cmd []byte) error {
				if string(cmd) == "slow" {
					elapse(5 * time.Second)
				}
				return nil
			}
			return new(ownFSM)
		})
		leader := nodes[leaderAmong(t, nodes...)]
		must(t, leader.Enable(bounded(t)))
		must(t, leader.Propose("earlier", []byte("earlier"), 0).Error())
		elapse(55 * time.Second) // of a rest

		late := make(chan error)
		go func() { late <- leader.Propose("slow", []byte("slow"), 0).Error() }()
		elapse(time.Millisecond)
		_, id := leader.Raft().LeaderWithID()
		must(t, leader.Raft().LeadershipTransfer().Error())
		elapse(time.Second)
		must(t, nodes[leaderAmong(t, nodes...)].Raft().LeadershipTransferToServer(id, raft.ServerAddress(id)).Error())
		elapse(time.Second)
		first := leader.Propose("k", []byte("pay"), 0)
		must(t, first.Error())
		ran := time.Now()
		if err := <-late; err != nil && !errors.Is(err, raft.ErrNotLeader) {
			t.Fatalf("the call that outlasted a leadership got %v", err)
		}
		for ; time.Since(ran) < retention; elapse(5 * time.Second) {
			if retry := leader.Propose("k", []byte("pay"), 0); retry.Index() != first.Index() {
				t.Fatalf("the key ran again %v after its first run; the retention is %v", time.Since(ran), retention)
			}
		}
	})
}

// copyingLog keeps bytes of its own, as every store on disk does.
type copyingLog struct{ raft.LogStore }

func (l copyingLog) StoreLogs(entries []*raft.Log) error {
	var copies []*raft.Log
	for _, entry := range entries {
		own := *entry
		own.Data, own.Extensions = bytes.Clone(entry.Data), bytes.Clone(entry.Extensions)
		copies = append(copies, &own)
	}
	return l.LogStore.StoreLogs(copies)
}

func TestCallerThatReusesItsBufferAfterTheAckChangesNoFollower(t *testing.T) {
	for _, how := range []string{"bare raft", "NewRaft"} {
		t.Run(how, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T) {
				a, b := newAdopter("a"), newAdopter("b")
				a.logs = copyingLog{a.logs}
				connectAll(a.trans.(*raft.InmemTransport), b.trans.(*raft.InmemTransport))
				var r *raft.Raft
				apply := func(cmd []byte) error { return r.Apply(cmd, 0).Error() }
				if how == "NewRaft" {
					node := a.start(t, new(ownFSM))
					r, apply = node.Raft(), func(cmd []byte) error { return node.Propose("", cmd, 0).Error() }
				} else {
					r = a.startBare(t, new(ownFSM))
				}
				leadAlone(t, r, "a")
				buffer, want := make([]byte, 0, 64), numbered("pay", 3)
				for _, cmd := range want {
					must(t, apply(append(buffer[:0], cmd...)))
				}
				late := new(ownFSM)
				b.startBare(t, late)
				must(t, r.AddNonvoter("b", "b", 0, 0).Error())
				harness.WaitFor(t, "the follower", func() bool { return len(late.all()) == len(want) })
				wantItems(t, &late.list, want...)
			})
		})
	}
}
