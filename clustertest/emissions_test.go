package clustertest_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
)

func TestDriverGivesEachEmissionOnceAcrossRestartsAndSessions(t *testing.T) {
	d := clustertest.NewDriver(new(kettle), time.Time{})
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, drinks := range [][]string{{"tea", "mate"}, {"cocoa"}} {
		for _, drink := range drinks {
			_, err := d.Submit([]byte(drink))
			must(err)
			must(d.Advance(time.Hour))
			must(d.Restart(new(kettle)))
			if got, want := fmt.Sprintf("%s", d.Events()), "[your "+drink+" is ready]"; got != want {
				t.Errorf("the events are %s, want %s", got, want)
			}
		}
		must(d.Reopen())
		if first, again := d.Effects(), d.Effects(); len(first) != 1 || len(again) != 0 {
			t.Errorf("the effects are %v, and then %v", first, again)
		}
	}
}

// fickle is a kettle with one flaw.
type fickle struct {
	kettle
	flaw string
}

func (f *fickle) noise(where string) []byte {
	if where != f.flaw {
		return nil
	}
	return fmt.Append(nil, rand.Uint64())
}

func (f *fickle) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if c.Origin().Kind == raftonce.FromTimer {
		cmd = f.noise("event from a timer")
	}
	return f.kettle.Apply(c, cmd)
}

func (f *fickle) Query(*raftonce.QueryContext, []byte) ([]byte, error) {
	if f.flaw == "writing query" {
		f.For++
	}
	return f.noise("answer"), nil
}

func (f *fickle) SessionEnded(c *raftonce.Context, _ raftonce.Session, _ raftonce.EndReason) {
	c.Effect(f.noise("effect from a notice"))
}

func TestCheckServiceCoversTimersQueriesAndNotices(t *testing.T) {
	check := func(flaw string) error {
		cfg := of(func() raftonce.Service { return &fickle{flaw: flaw} })
		cfg.Queries = [][]byte{nil}
		return clustertest.CheckService(cfg, []byte("tea"))
	}
	if err := check("none"); err != nil {
		t.Error(err)
	}
	mentions(t, check("event from a timer"), "not deterministic", "emitted")
	mentions(t, check("effect from a notice"), "not deterministic", "emitted")
	mentions(t, check("answer"), "not deterministic", "the queries got")
	mentions(t, check("writing query"), "a query changes the state")
	mentions(t, clustertest.CheckService(clustertest.Config{Service: newList, Queries: [][]byte{nil}}, nil), "Config.Queries")
}
