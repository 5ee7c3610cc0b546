package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

// asRows is a store that reads its FSM's snapshots, and keeps the rows that it understands.
func asRows(written []byte) []byte {
	rows := []string{}
	_ = json.Unmarshal(written, &rows)
	kept, _ := json.Marshal(rows)
	return kept
}

func TestAStoreThatEnableRefusesStillHasItsState(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a := newAdopter("n1")
		a.snaps = &rack{newestFirst: true, keep: asRows}
		node := a.lead(t, new(ownFSM))
		must(t, node.Propose("", []byte("a"), 0).Error())
		must(t, node.Raft().Snapshot().Error())
		wantNamed(t, node.Enable(bounded(t)), "has not kept")
		must(t, node.Close())

		again := new(ownFSM)
		a.lead(t, again)
		wantItems(t, &again.list, "a")
	})
}

func TestEnableTakesASoundStoreThatListsEqualSnapshotsOldestFirst(t *testing.T) {
	for _, trailing := range []uint64{10240, 0} {
		t.Run(fmt.Sprint("trailing=", trailing), func(t *testing.T) {
			onFakeClock(t, func(t *testing.T) {
				a := newAdopter("n1")
				a.snaps, a.tune = new(rack), func(c *raft.Config) { c.TrailingLogs = trailing }
				node := a.lead(t, new(ownFSM))
				must(t, node.Propose("", []byte("a"), 0).Error())
				err := node.Enable(bounded(t))
				elapse(5 * time.Second)
				if err != nil {
					t.Fatalf("Enable: %v\nthe node: %v", err, node.Err())
				}
			})
		})
	}
}

func TestEnableTakesRaftsFileStoreBehindAWrapperWithinOneMillisecond(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		files, err := raft.NewFileSnapshotStore(t.TempDir(), 2, io.Discard)
		must(t, err)
		a := newAdopter("n1")
		a.snaps = struct{ raft.SnapshotStore }{files}
		must(t, a.lead(t, new(ownFSM)).Enable(bounded(t)))
	})
}

func TestAProgramCanGoBackAfterAnEnableThatWasNotApplied(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		snaps := &rack{newestFirst: true, retain: 1}
		a := newAdopter("n1")
		a.snaps = snaps
		node := a.lead(t, new(ownFSM))
		must(t, node.Propose("", []byte("a"), 0).Error())
		must(t, node.Raft().Snapshot().Error())
		snaps.keep = func(written []byte) []byte { cancel(); return written } // time runs out as the copy is synced
		wantOutcome(t, node.Enable(ctx), raftonce.ErrNotApplied)
		must(t, node.Close())
		a.startBare(t, new(ownFSM))
	})
}

func TestEnableEndsWithItsContextWhileAnotherSnapshotIsWritten(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a := newAdopter("n1")
		var once atomic.Bool
		a.snaps = &rack{newestFirst: true, creating: func() {
			if !once.Swap(true) {
				elapse(10 * time.Second)
			}
		}}
		node := a.lead(t, new(ownFSM))
		node.Raft().Snapshot()
		begun := time.Now()
		if err := node.Enable(brief(t)); time.Since(begun) > time.Second {
			t.Fatalf("Enable had 100ms, and returned after %v: %v", time.Since(begun), err)
		}
	})
}

func TestAStoreThatDiscardsSnapshotsIsRefused(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a := newAdopter("n1")
		a.snaps = raft.NewDiscardSnapshotStore()
		wantNamed(t, a.lead(t, new(ownFSM)).Enable(bounded(t)), "has not kept")
	})
}

// busyFSM takes no snapshot for now.
type busyFSM struct{ *ownFSM }

func (busyFSM) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.New("busy") }

func TestEnableDoesNotPassAStoreThatItCouldNotTry(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a := newAdopter("n1")
		a.snaps = new(rack)
		wantNamed(t, a.lead(t, busyFSM{new(ownFSM)}).Enable(bounded(t)), "call Enable again")
	})
}

func TestSnapshotThatAStoreHasMangledIsNeverRestored(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a, snaps := newAdopter("n1"), &rack{newestFirst: true}
		a.snaps = snaps
		node := a.lead(t, new(ownFSM))
		must(t, errors.Join(node.Enable(bounded(t)), node.Propose("key", []byte("a"), 0).Error(), node.Close()))

		snaps.keep = asRows
		node = a.lead(t, new(ownFSM))
		wantNamed(t, node.Raft().Snapshot().Error(), "has not kept")
		must(t, node.Close())
		again := new(ownFSM)
		must(t, a.lead(t, again).Propose("key", []byte("a"), 0).Error())
		wantItems(t, &again.list, "a")
	})
}

func TestAStoreThatDropsExtensionsBehindAWrappedCacheIsFoundAtTheNextStart(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a := newAdopter("n1")
		disk := dropping{a.logs}
		open := func() raft.LogStore { // as a program that counts calls, or adds Close, would
			cache, err := raft.NewLogCache(512, disk)
			must(t, err)
			return struct{ *raft.LogCache }{cache}
		}
		a.logs = open()
		node := a.lead(t, new(ownFSM))
		must(t, errors.Join(node.Enable(bounded(t)), node.Close()))
		_, err := raftonce.NewRaft(a.config(), new(ownFSM), open(), a.stable, a.snaps, a.trans, a.cfg)
		wantNamed(t, err, "drops Log.Extensions")
	})
}

// endsOnlyLog deletes from its start or its end only, which is all that raft ever asks.
type endsOnlyLog struct{ raft.LogStore }

func (l endsOnlyLog) DeleteRange(from, to uint64) error {
	first, _ := l.FirstIndex()
	if last, _ := l.LastIndex(); from != first && to != last {
		return fmt.Errorf("cannot delete %d to %d: out of range", from, to)
	}
	return l.LogStore.DeleteRange(from, to)
}

func TestEnableTakesACachedLogThatDeletesOnlyFromItsEnds(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a := newAdopter("n1")
		cache, err := raft.NewLogCache(512, endsOnlyLog{a.logs})
		must(t, err)
		a.logs = cache
		node := a.lead(t, new(ownFSM))
		err = node.Enable(bounded(t))
		elapse(5 * time.Second)
		if err != nil {
			t.Fatalf("Enable: %v\nthe node: %v", err, node.Err())
		}
	})
}

func TestAnEnableThatNeverCommittedIsNotTakenForLostKeys(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		all, nodes, links := startThree(t, nil)
		old := leaderAmong(t, nodes...)
		var armed atomic.Bool
		armed.Store(true)
		cutOff := func(l *raft.Log) {
			if l.Type == raft.LogCommand && armed.Swap(false) {
				for _, link := range links {
					link.Disconnect(links[old].LocalAddr())
				}
				links[old].DisconnectAll()
			}
		}
		all[old].logs.(*watchedLog).storing.Store(&cutOff)
		wantOutcome(t, nodes[old].Enable(bounded(t)), raftonce.ErrUnknownOutcome)
		next := nodes[leaderAmong(t, nodes...)]
		for _, cmd := range numbered("c", 5) {
			must(t, next.Propose("", []byte(cmd), 0).Error())
		}
		connectAll(links...)
		harness.WaitFor(t, "the old leader to catch up", func() bool { return nodes[old].Raft().AppliedIndex() == next.Raft().LastIndex() })
		elapse(time.Second)
		must(t, errors.Join(nodes[old].Raft().Snapshot().Error(), nodes[old].Close()))

		var log townLog
		all[old].cfg.Logger = log.logger()
		all[old].start(t, new(ownFSM))
		if strings.Contains(log.String(), "are lost") {
			t.Fatalf("no key was ever kept, and the log says: %s", log.String())
		}
	})
}

type watchedLog struct {
	raft.LogStore
	storing atomic.Pointer[func(*raft.Log)]
}

func (w *watchedLog) StoreLogs(logs []*raft.Log) error {
	if f := w.storing.Load(); f != nil {
		(*f)(logs[0])
	}
	return w.LogStore.StoreLogs(logs)
}

// startThree starts a cluster. prepare may be nil; it returns the FSM.
func startThree(t *testing.T, prepare func(*adopter) raft.FSM) (all []*adopter, nodes []*raftonce.Node, links []*raft.InmemTransport) {
	t.Helper()
	ids := numbered("n", 3)
	for _, id := range ids {
		a := newAdopter(id)
		a.logs = &watchedLog{LogStore: a.logs}
		all, links = append(all, a), append(links, a.trans.(*raft.InmemTransport))
	}
	connectAll(links...)
	for _, a := range all {
		var inner raft.FSM = new(ownFSM)
		if prepare != nil {
			inner = prepare(a)
		}
		must(t, raft.BootstrapCluster(a.config(), a.logs, a.stable, a.snaps, a.trans, voting(ids...)))
		nodes = append(nodes, a.start(t, inner))
	}
	return all, nodes, links
}

func leaderAmong(t *testing.T, nodes ...*raftonce.Node) (i int) {
	t.Helper()
	harness.WaitFor(t, "a leader", func() bool {
		i = slices.IndexFunc(nodes, func(n *raftonce.Node) bool { return n.Raft().State() == raft.Leader && n.Ready() == nil })
		return i >= 0
	})
	return i
}
