package rig

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/disk"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// blank is a service with no state.
type blank struct{}

func (blank) Apply(*raftonce.Context, []byte) ([]byte, error) { return nil, nil }
func (blank) Snapshot() (io.WriterTo, error)                  { return blank{}, nil }
func (blank) WriteTo(io.Writer) (int64, error)                { return 0, nil }
func (blank) Restore(io.Reader) error                         { return nil }

// simulate tells a story of nodes that have started, on a fake clock.
func simulate(t *testing.T, nodes int, story func(t *testing.T, sim *Simulation)) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Minute) // raft's transport ends its goroutines in its own time
		sim, err := NewSimulation(Config{
			Nodes: nodes, Dir: t.TempDir(), Tempo: tempo.Real, Service: func(string, string) (raftonce.Service, error) { return blank{}, nil },
		}, Started, Hardware{Latency: time.Millisecond, WriteTime: time.Millisecond})
		must(t, err)
		defer func() { _ = sim.Close() }()
		must(t, sim.StartAll())
		story(t, sim)
	})
}

func TestWhatANodeDoesAfterItsCrashIsNotBelieved(t *testing.T) {
	simulate(t, 1, func(t *testing.T, sim *Simulation) {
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
