package test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/raftonce/raftonce"
)

// BenchmarkEmbedded measures what a key costs: 256 callers, three nodes, 64 bytes.
func BenchmarkEmbedded(b *testing.B) {
	b.Run("raft.Apply", func(b *testing.B) {
		leader := (&ownCluster{pooled: true}).found(b, 3)
		benchEmbedded(b, leader, func(cmd []byte) error { return leader.raft.Apply(cmd, patience).Error() })
	})
	b.Run("keyed Node.Propose", func(b *testing.B) {
		leader := (&ownCluster{pooled: true, adopt: asGiven}).enabled(b, 3)
		benchEmbedded(b, leader, func(cmd []byte) error { return leader.node.Propose(string(cmd[32:]), cmd, patience).Error() })
	})
	b.Run("keyed Node.Apply", func(b *testing.B) {
		leader := (&ownCluster{pooled: true, adopt: asGiven}).enabled(b, 3)
		benchEmbedded(b, leader, func(cmd []byte) error {
			_, err := leader.node.Apply(b.Context(), cmd, raftonce.WithKey(string(cmd[32:])))
			return err
		})
	})
}

func benchEmbedded(b *testing.B, leader *ownMember, apply func(cmd []byte) error) {
	var next atomic.Int64
	var callers sync.WaitGroup
	b.ResetTimer()
	for range 256 {
		callers.Go(func() {
			for i := next.Add(1); i <= int64(b.N); i = next.Add(1) {
				if err := apply(fmt.Appendf(nil, "%064d", i)); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	callers.Wait()
	b.StopTimer()
	if calls := leader.fsm.applyCalls(); calls != b.N {
		b.Fatalf("%d of %d commands applied", calls, b.N)
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "commands/s")
}
