package rig

import (
	"errors"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
)

// The leader restores and crashes. It leads again, and knows of no Restore, while n2 sees its state go back.
func TestRewindThatOnlyAFollowerSawEndsTheSessionsOnceItIsTold(t *testing.T) {
	simulate(t, 3, func(t *testing.T, sim *Simulation) {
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
