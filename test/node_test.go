package test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

func TestPanicInApplyStopsTheNodeAndNamesTheEntry(t *testing.T) {
	t.Parallel()
	var index atomic.Uint64
	service := &list{then: func(c *raftonce.Context, cmd string) ([]byte, error) {
		if cmd == "poison" {
			index.Store(c.Index())
			panic("a bug in the service")
		}
		return nil, nil
	}}
	node := startAlone(t, raftonce.Config{Service: service})
	raw := rawOpen(t, node.Addr())
	must(t, node.Err())

	raw.send(batch(0, 1, "before", "poison", "after"))
	raw.wantHangUp()
	harness.Receive(t, "the node to stop", node.Done())
	for _, want := range []string{fmt.Sprintf("entry %d:", index.Load()), "a bug in the service"} {
		if err := node.Err(); !strings.Contains(err.Error(), want) {
			t.Errorf("the error %q does not mention %q", err, want)
		}
	}
	if state := node.Raft().State(); state != raft.Shutdown {
		t.Errorf("raft goes on as a %v", state)
	}
	if node.ReadStale(func() {}) == nil {
		t.Error("the half-changed state can be read")
	}
	wantItems(t, service, "before", "poison")
}

func TestNodeStopsWhenItsRaftIsShutDown(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList()})
	must(t, node.Raft().Shutdown().Error())
	harness.Receive(t, "the node to stop", node.Done())
	if err := node.Err(); !errors.Is(err, raft.ErrRaftShutdown) {
		t.Fatalf("Err is %v", err)
	}
}

func TestEntryGivenStraightToRaftNeverReachesTheService(t *testing.T) {
	t.Parallel()
	service := newList()
	node := startAlone(t, raftonce.Config{Service: service})
	must(t, node.Raft().Apply([]byte("behind our back"), patience).Error())
	submit(t, dial(t, node.Addr()), "a", "1")
	wantItems(t, service, "a")
}

// transcript collects log lines.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (w *transcript) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.Write(p)
}

// hasLine reports whether one line has all the parts.
func (w *transcript) hasLine(parts ...string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for line := range strings.Lines(w.text.String()) {
		all := true
		for _, part := range parts {
			all = all && strings.Contains(line, part)
		}
		if all {
			return true
		}
	}
	return false
}

func TestRaftsLogsReachTheLogger(t *testing.T) {
	t.Parallel()
	logs := new(transcript)
	startAlone(t, raftonce.Config{ID: "n7", Service: newList(), Logger: slog.New(slog.NewTextHandler(logs, nil))})
	harness.WaitFor(t, "raft's line", func() bool {
		return logs.hasLine("level=INFO", "entering leader state", "node=n7", "component=raft")
	})
}
