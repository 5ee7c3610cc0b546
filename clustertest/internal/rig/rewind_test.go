package rig

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// blank is a service with no state.
type blank struct{}

func (blank) Apply(*raftonce.Context, []byte) ([]byte, error) { return nil, nil }
func (blank) Snapshot() (io.WriterTo, error)                  { return blank{}, nil }
func (blank) WriteTo(io.Writer) (int64, error)                { return 0, nil }
func (blank) Restore(io.Reader) error                         { return nil }

// The leader restores and crashes. It leads again, and knows of no Restore, while n2 sees its state go back.
func TestRewindThatOnlyAFollowerSawEndsTheSessionsOnceItIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Minute) // raft's transport ends its goroutines in its own time
		sim, err := NewSimulation(Config{
			Nodes: 3, Dir: t.TempDir(), Tempo: tempo.Real, Service: func(string, string) (raftonce.Service, error) { return blank{}, nil },
		}, Started, Hardware{Latency: time.Millisecond, WriteTime: time.Millisecond})
		must(t, err)
		defer func() { _ = sim.Close() }()
		must(t, sim.StartAll())
		must(t, sim.MakeLeader("n1"))
		dump, err := sim.Dump()
		must(t, err)
		_, err = sim.Apply(t.Context(), []byte("undone"))
		must(t, err)
		time.Sleep(time.Second)

		must(t, sim.Kill("n3"))
		must(t, sim.Cut(sim.Border("n1")...))
		if tried, err := sim.Rewind(dump); !tried || err == nil {
			t.Fatalf("a Restore with no quorum was tried: %t, and returned %v", tried, err)
		}
		must(t, errors.Join(sim.Kill("n1"), sim.Heal(), sim.Start("n1"), sim.AwaitReady("n1")))
		client, err := raftonce.Dial(t.Context(), sim.ClientConfig("c1"))
		must(t, err)
		defer func() { _ = client.Close() }()
		_, err = client.Submit(t.Context(), []byte("before"))
		must(t, err)

		must(t, sim.TellOfRewind())
		if _, err := client.Submit(t.Context(), []byte("after")); !errors.Is(err, raftonce.ErrRestored) {
			t.Errorf("the session goes on, and would end in a later round: %v", err)
		}
	})
}
