package rig

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/disk"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

func TestWhatANodeDoesAfterItsCrashIsNotBelieved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Minute) // raft's transport ends its goroutines in its own time
		sim, err := NewSimulation(Config{
			Nodes: 1, Dir: t.TempDir(), Tempo: tempo.Real, Service: func(id, _ string) (raftonce.Service, error) { return egoist{id: id}, nil },
		}, Started, Hardware{Latency: time.Millisecond, WriteTime: time.Millisecond})
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = sim.Close() }()
		if err := sim.StartAll(); err != nil {
			t.Fatal(err)
		}
		l := sim.life("n1")
		if _, err := l.barrier(); err != nil {
			t.Fatal(err)
		}
		sim.Disk("n1").Set(disk.Trap{Store: disk.Log, Write: 1})
		for range 20 { // since the end of its life races with raft's answer
			if _, err := l.barrier(); err == nil {
				t.Fatal("an entry that never reached the disk counts as committed")
			}
		}
	})
}
