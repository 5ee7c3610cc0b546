package test

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/storage"
)

type emptyState struct{ fsm.Service }

func (emptyState) Restore(io.Reader) error        { return nil }
func (emptyState) Snapshot() (io.WriterTo, error) { return new(bytes.Buffer), nil }

// A deposed leader has installed its successor's snapshot, and stops before the next request cuts its own tail.
func TestRecoverTakesNoEntryOfAnEarlierTermThanItsSnapshot(t *testing.T) {
	dir := t.TempDir()
	disk, err := storage.Open(dir, storage.Stores{}, hclog.NewNullLogger())
	must(t, err)
	identity, err := disk.Identify("n1")
	must(t, err)
	identity.Stage, identity.Cluster = storage.Member, uuid.New()
	must(t, errors.Join(disk.SaveIdentity(identity), disk.MoveLog(), disk.Stable.SetUint64([]byte(storage.TermKey), 3)))
	for index := range uint64(10) {
		must(t, disk.Log.StoreLog(&raft.Log{Index: index + 1, Term: 1, Type: raft.LogNoop}))
	}
	_, trans := raft.NewInmemTransport("")
	members := raft.Configuration{Servers: []raft.Server{{ID: "n1", Address: "127.0.0.1:7000"}}}
	sink, err := disk.Snapshots.Create(raft.SnapshotVersionMax, 8, 3, members, 1, trans)
	must(t, err)
	state, err := fsm.New(emptyState{}, nil).Snapshot()
	must(t, err)
	must(t, errors.Join(state.Persist(sink), sink.Close(), disk.Close()))
	state.Release()

	must(t, raftonce.Recover(raftonce.Config{ID: "n1", Dir: dir, Logger: quiet}, func(plan raftonce.Recovery) error {
		if plan.Term != 3 || plan.Index != 8 {
			t.Errorf("it would keep through entry %d of term %d; want its snapshot's, 8 of term 3", plan.Index, plan.Term)
		}
		return nil
	}))
	node := startAlone(t, raftonce.Config{ID: "n1", Dir: dir, Service: emptyState{}})
	harness.WaitFor(t, "readiness", func() bool { return node.Ready() == nil })
}
