package test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// These tests cut the trial of a snapshot store short, or race with it.

func TestCloseDuringTheTrialOfAStoreLeavesASnapshotThatReads(t *testing.T) {
	for name, keep := range map[string]func([]byte) []byte{"sound": bytes.Clone, "mangling": asRows} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T) {
				a, snaps := newAdopter("n1"), &rack{newestFirst: true, retain: 1}
				a.snaps, a.tune = snaps, noTrailing
				node := a.lead(t, new(ownFSM))
				must(t, node.Propose("", []byte("a"), 0).Error())
				must(t, node.Raft().Snapshot().Error())
				snaps.keep = func(written []byte) []byte { elapse(time.Second); return keep(written) } // a slow sync
				wantOutcome(t, node.Enable(brief(t)), raftonce.ErrNotApplied)
				must(t, node.Close())

				again := new(ownFSM)
				if name == "sound" {
					a.startBare(t, again) // keys were never enabled, so the program may go back
				} else {
					a.start(t, again)
				}
				wantItems(t, &again.list, "a")
			})
		})
	}
}

// fullOnce is a sound store whose disk is full for one snapshot.
type fullOnce struct {
	raft.SnapshotStore
	full atomic.Bool
}

type unsyncable struct{ raft.SnapshotSink }

func (s unsyncable) Close() error { return errors.Join(syscall.ENOSPC, s.Cancel()) }

func (s *fullOnce) Create(v raft.SnapshotVersion, index, term uint64, c raft.Configuration, at uint64, trans raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(v, index, term, c, at, trans)
	if s.full.Swap(false) {
		sink = unsyncable{sink}
	}
	return sink, err
}

func TestPlainSnapshotAtTheIndexOfAFailedTrialIsNotTakenForAMangledOne(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a, inner := newAdopter("n1"), &rack{newestFirst: true, retain: 1}
		snaps := &fullOnce{SnapshotStore: inner}
		a.snaps, a.tune = snaps, noTrailing
		node := a.lead(t, new(ownFSM))
		must(t, node.Propose("", []byte("a"), 0).Error())
		created := 0
		inner.creating = func() { created++; snaps.full.Store(created == 2) } // the first is raft's, the second the copy
		err := node.Enable(bounded(t))
		wantOutcome(t, err, raftonce.ErrNotApplied)
		must(t, errors.Join(node.Raft().Snapshot().Error(), node.Close())) // as many programs do when they stop

		again := new(ownFSM)
		a.start(t, again)
		wantItems(t, &again.list, "a")
	})
}

func TestEnableRefusesAManglingStoreThoughASnapshotOvertakesTheTrial(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a, snaps := newAdopter("n1"), &rack{newestFirst: true, keep: asRows}
		a.snaps = snaps
		node := a.lead(t, new(ownFSM))
		must(t, errors.Join(node.Propose("", []byte("a"), 0).Error(), node.Raft().Snapshot().Error()))
		var once atomic.Bool
		snaps.creating = func() {
			if !once.Swap(true) { // raft's own comes due while the copy is written
				_ = node.Raft().Snapshot().Error()
			}
		}
		if node.Enable(bounded(t)) == nil {
			t.Fatalf("keys are on for good, and now a snapshot says: %v", node.Raft().Snapshot().Error())
		}
	})
}

// byPlace names a snapshot by term and index; a second one there replaces the first.
type byPlace struct{ *rack }

func (s byPlace) Create(v raft.SnapshotVersion, index, term uint64, m raft.Configuration, at uint64, tr raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.rack.Create(v, index, term, m, at, tr)
	sink.(*racked).meta.ID = fmt.Sprintf("%d-%d", term, index)
	return sink, err
}

func TestTrialOfAStoreThatNamesSnapshotsByTheirIndexLosesNothing(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a := newAdopter("n1")
		a.snaps = byPlace{&rack{newestFirst: true, keep: asRows}}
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

type slowSnapFSM struct {
	*ownFSM
	slow *atomic.Bool
}

type slowSnap struct{ raft.FSMSnapshot }

func (s slowSnap) Persist(sink raft.SnapshotSink) error {
	elapse(30 * time.Second)
	return s.FSMSnapshot.Persist(sink)
}

func (f slowSnapFSM) Snapshot() (raft.FSMSnapshot, error) {
	s, err := f.ownFSM.Snapshot()
	if f.slow.Load() {
		s = slowSnap{s}
	}
	return s, err
}

func TestFollowerIsNeverSentTheCopyThatAStoreHasMangled(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		var slow atomic.Bool
		var fsms []*ownFSM
		_, nodes, links := startThree(t, func(a *adopter) raft.FSM {
			a.snaps, a.tune = &rack{newestFirst: true, retain: 1, keep: asRows}, func(c *raft.Config) { c.TrailingLogs = 1 }
			fsms = append(fsms, new(ownFSM))
			return slowSnapFSM{fsms[len(fsms)-1], &slow}
		})
		i := leaderAmong(t, nodes...)
		j := (i + 1) % 3
		for _, l := range links {
			l.Disconnect(links[j].LocalAddr())
		}
		links[j].DisconnectAll()
		for _, cmd := range numbered("c", 5) {
			must(t, nodes[i].Propose("", []byte(cmd), 0).Error())
		}
		must(t, nodes[i].Raft().Snapshot().Error())
		slow.Store(true)
		done := make(chan error)
		go func() { done <- nodes[i].Enable(t.Context()) }()
		elapse(100 * time.Millisecond)
		connectAll(links...)
		wantNamed(t, <-done, "has not kept")
		must(t, nodes[i].Propose("", []byte("end"), 0).Error())
		elapse(30 * time.Second)
		if !slices.Equal(fsms[i].all(), fsms[j].all()) {
			t.Fatalf("leader %q, follower %q, Err %v, Ready %v", fsms[i].all(), fsms[j].all(), nodes[j].Err(), nodes[j].Ready())
		}
	})
}
