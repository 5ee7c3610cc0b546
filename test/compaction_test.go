package test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

// sink is a service with no state, so that only its log grows.
type sink struct{}

func (sink) Apply(*raftonce.Context, []byte) ([]byte, error) { return nil, nil }
func (sink) Snapshot() (io.WriterTo, error)                  { return new(bytes.Buffer), nil }
func (sink) Restore(io.Reader) error                         { return nil }

func TestSnapshotsAndTheTrailingLogFollowBytes(t *testing.T) {
	t.Parallel()
	// The entries are far too few for raft's own thresholds.
	const size, budget = 1 << 10, 400 << 10
	store := raft.NewInmemStore()
	node := startAlone(t, raftonce.Config{Service: sink{}, SnapshotBytes: budget, LogStore: store, StableStore: store})
	client := dial(t, node.Addr())
	write := func(bytes int) {
		for range bytes / size {
			submit(t, client, strings.Repeat("x", size), "")
		}
	}
	kept := func() (bytes int) {
		first, _ := store.FirstIndex()
		for index := first; index <= node.Raft().LastIndex(); index++ {
			var entry raft.Log
			if store.GetLog(index, &entry) == nil {
				bytes += len(entry.Data)
			}
		}
		return bytes
	}

	write(budget / 2)
	if got := node.Status().SnapshotBytes; got != 0 {
		t.Fatalf("there is a snapshot of %d bytes before the log has reached its budget", got)
	}
	for range 2 {
		write(2 * budget)
		harness.WaitFor(t, "the log to shrink", func() bool { return kept() < budget*8/5 })
		if got := kept(); got < budget*2/5 {
			t.Fatalf("only %d bytes of log are kept for followers that lag; want half of %d", got, budget)
		}
	}
	harness.WaitFor(t, "raft's own setting to be back", func() bool {
		return node.Raft().ReloadableConfig().TrailingLogs == raft.DefaultConfig().TrailingLogs
	})
}
