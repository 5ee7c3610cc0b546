package network

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

func TestACallThatFailsTakesTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := New(NewMemory(latency))
		defer n.Close()
		_, unconnected := raft.NewInmemTransport("a")
		start := time.Now()
		err := n.Node("a").Transport(unconnected, func(uint64) {}).AppendEntries("b", "b", new(raft.AppendEntriesRequest), new(raft.AppendEntriesResponse))
		if err == nil || time.Since(start) == 0 {
			t.Errorf("it got %v after %v", err, time.Since(start))
		}
	})
}
