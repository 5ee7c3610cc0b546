package test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/storage"
)

// Raft's RecoverCluster leaves the stored term as it is, even if that is behind the snapshot's.
func TestRestartKeepsCommandsAckedAfterRecoverClusterFromASnapshotAlone(t *testing.T) {
	t.Parallel()
	stores := newOwnStores(t)
	must(t, stores.log.SetUint64([]byte(storage.TermKey), 6)) // a cluster that has seen a few elections
	node := stores.start(new(ownFSM))
	must(t, node.Propose("k1", []byte("before"), patience).Error())
	must(t, errors.Join(node.Raft().Snapshot().Error(), node.Close()))

	stores.log = raft.NewInmemStore() // the file with the log and the term is lost
	must(t, raftonce.RecoverCluster(stores.conf, new(ownFSM), stores.log, likeBolt{stores.log}, stores.snapshots, stores.transport(), onlyMember, raftonce.AttachConfig{Logger: quiet}))
	node = stores.start(new(ownFSM))
	must(t, node.Propose("k2", []byte("acked"), patience).Error())
	if term := node.Status().Term; term <= 7 {
		t.Errorf("it leads in term %d, after a snapshot of term 7", term)
	}
	must(t, node.Close())

	state := new(ownFSM)
	must(t, stores.start(state).Raft().Barrier(patience).Error())
	wantItems(t, &state.list, "before", "acked")
}

// likeBolt has an error for a number that is not there.
type likeBolt struct{ raft.StableStore }

func (s likeBolt) GetUint64(key []byte) (uint64, error) {
	if n, err := s.StableStore.GetUint64(key); n != 0 || err != nil {
		return n, err
	}
	return 0, raftboltdb.ErrKeyNotFound
}

// emptyLog has nothing to delete, as Bolt would find. InmemStore would wrap its last index around.
type emptyLog struct{ raft.LogStore }

func (emptyLog) DeleteRange(uint64, uint64) error { return nil }

// fallenCluster returns the stopped members of a sound cluster on bare raft. It was recovered from a snapshot
// alone, so its log goes on in an earlier term than that snapshot's. It has "before" and "acked".
func fallenCluster(t *testing.T, ids ...string) []*adopter {
	first := newAdopter(ids[0])
	first.snaps = new(rack)
	must(t, raft.BootstrapCluster(first.config(), first.logs, first.stable, first.snaps, first.trans, voting(ids[0])))
	must(t, first.stable.SetUint64([]byte("CurrentTerm"), 6))
	r := first.startBare(t, new(ownFSM))
	leadAlone(t, r, first.id)
	must(t, errors.Join(r.Apply([]byte("before"), 0).Error(), r.Snapshot().Error(), r.Shutdown().Error()))

	var all []*adopter
	for _, id := range ids {
		a := newAdopter(id)
		a.snaps = &rack{newestFirst: true, made: 1, items: slices.Clone(first.snaps.(*rack).items)}
		must(t, raft.RecoverCluster(a.config(), new(ownFSM), emptyLog{a.logs}, a.stable, a.snaps, a.trans, voting(ids...)))
		all = append(all, a)
	}
	relink(all...)
	var rafts []*raft.Raft
	var states []*ownFSM
	for _, a := range all {
		states = append(states, new(ownFSM))
		rafts = append(rafts, a.startBare(t, states[len(states)-1]))
	}
	elapse(10 * time.Second)
	at := slices.IndexFunc(rafts, func(r *raft.Raft) bool { return r.State() == raft.Leader })
	must(t, rafts[at].Apply([]byte("acked"), 0).Error())
	elapse(time.Second)
	for i, r := range rafts {
		wantItems(t, &states[i].list, "before", "acked")
		must(t, r.Shutdown().Error())
	}
	relink(all...)
	return all
}

func relink(all ...*adopter) {
	var links []*raft.InmemTransport
	for _, a := range all {
		_, link := raft.NewInmemTransport(raft.ServerAddress(a.id))
		a.trans, links = link, append(links, link)
	}
	connectAll(links...)
}

// Every follower would take the leader's entries for proof that its own snapshot never committed.
func TestStoresOfFallenTermsAreRefusedUntilOneIsRecovered(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a, b, state := fallenCluster(t, "a", "b", "c")[0], newAdopter("b"), new(ownFSM)
		for range 2 { // a refusal changes nothing
			_, err := raftonce.NewRaft(a.config(), new(ownFSM), a.logs, a.stable, a.snaps, a.trans, a.cfg)
			wantMention(t, err, "after a snapshot of term 7", "raftonce.RecoverCluster")
		}
		must(t, raftonce.RecoverCluster(a.config(), new(ownFSM), a.logs, a.stable, a.snaps, a.trans, voting("a"), a.cfg))
		relink(a, b)
		leader := a.start(t, new(ownFSM))
		b.start(t, state)
		leaderAmong(t, leader)
		must(t, errors.Join(leader.Raft().AddVoter("b", "b", 0, 0).Error(), leader.Raft().Apply([]byte("after"), 0).Error()))
		elapse(time.Minute)
		wantItems(t, &state.list, "before", "acked", "after")
	})
}

// The recovery's snapshot is at the place of the last one, and raft asks no order of a store among those.
func TestRecoverClusterThatSucceedsHasChangedTheMembers(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a, b := newAdopter("a"), newAdopter("b")
		a.snaps = new(rack)
		relink(a, b)
		old, other := a.lead(t, new(ownFSM)), b.start(t, new(ownFSM))
		must(t, old.Raft().AddVoter("b", "b", 0, 0).Error())
		must(t, old.Raft().Apply([]byte("acked"), 0).Error())
		must(t, errors.Join(other.Close(), old.Raft().Snapshot().Error(), old.Raft().Shutdown().Error()))
		_ = old.Close()
		for range 2 {
			relink(a)
			must(t, raftonce.RecoverCluster(a.config(), new(ownFSM), a.logs, a.stable, a.snaps, a.trans, voting("a"), a.cfg))
		}
		node := a.start(t, new(ownFSM))
		elapse(time.Minute)
		if node.Raft().State() != raft.Leader {
			t.Errorf("RecoverCluster has succeeded twice, and the node is a %v with the voters %v", node.Raft().State(), votersOf(node))
		}
	})
}
