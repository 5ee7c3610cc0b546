package test

import (
	"errors"
	"testing"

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

// A program that has run so on bare raft has committed entries of an earlier term than its snapshot.
func TestNewRaftKeepsWhatBareRaftCommittedAfterARecoveryFromASnapshotAlone(t *testing.T) {
	t.Parallel()
	stores := newOwnStores(t)
	must(t, stores.log.SetUint64([]byte(storage.TermKey), 6))
	bare := func(cmd string) (*raft.Raft, *ownFSM) {
		state := new(ownFSM)
		r, err := raft.NewRaft(stores.conf, state, stores.log, stores.log, stores.snapshots, stores.transport())
		must(t, err)
		<-r.LeaderCh()
		must(t, r.Apply([]byte(cmd), patience).Error())
		return r, state
	}
	r, _ := bare("before")
	must(t, errors.Join(r.Snapshot().Error(), r.Shutdown().Error()))
	stores.log = raft.NewInmemStore()
	must(t, raft.RecoverCluster(stores.conf, new(ownFSM), emptyLog{stores.log}, stores.log, stores.snapshots, stores.transport(), onlyMember))
	r, _ = bare("acked 1")
	must(t, r.Shutdown().Error())
	r, state := bare("acked 2")
	must(t, r.Shutdown().Error())
	wantItems(t, &state.list, "before", "acked 1", "acked 2") // bare raft keeps them through a restart

	state = new(ownFSM)
	must(t, stores.start(state).Raft().Barrier(patience).Error())
	wantItems(t, &state.list, "before", "acked 1", "acked 2")
}
