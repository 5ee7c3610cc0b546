package clustertest_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
)

func mentions(t *testing.T, err error, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func of(service func() raftonce.Service) clustertest.Config {
	return clustertest.Config{Service: func(string) raftonce.Service { return service() }}
}

func quietlyForgetful() clustertest.Config {
	cfg := of(func() raftonce.Service { return &forgetful{set: newSet(), quiet: true} })
	cfg.State = countOf
	return cfg
}

func TestCheckServiceNamesEachFlaw(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		cfg      clustertest.Config
		commands string
		wants    []string
	}{
		"map order in a reply": {
			of(func() raftonce.Service { return mapOrder{newSet()} }), "a b list",
			[]string{"not deterministic", `command 2 ("list")`},
		},
		"map order in an offer": {
			of(func() raftonce.Service { return mapOrder{newSet()} }), "a b c tell",
			[]string{"not deterministic", "emitted", "command 3"},
		},
		"the wall clock": {
			of(func() raftonce.Service { return wallClock{newSet()} }), "a list",
			[]string{"not deterministic", "command 1"},
		},
		"a forgotten field": {
			of(func() raftonce.Service { return &forgetful{set: newSet()} }), "a b",
			[]string{"does not hold the whole state", "before command 1", `got "1", and the first time "2"`},
		},
		"a forgotten field that only State shows": {
			quietlyForgetful(), "a b",
			[]string{"does not hold the whole state", `final state is "1"`},
		},
		"a view of the live state": {
			of(func() raftonce.Service { return sharing{newSet()} }), "a b",
			[]string{"a view changes with later commands"},
		},
		"a Restore that merges": {
			of(func() raftonce.Service { return merging{newSet()} }), "a b",
			[]string{"does not replace the whole state"},
		},
		"a panic":     {of(func() raftonce.Service { return fragile{newSet()} }), "a list", []string{"command 1", "out of ink"}},
		"no commands": {clustertest.Config{Service: newList}, "", []string{"at least one command"}},
		"no service":  {clustertest.Config{}, "a", []string{"Config.Service is nil"}},
	} {
		t.Run(name, func(t *testing.T) {
			mentions(t, clustertest.CheckService(test.cfg, bytes.Fields([]byte(test.commands))...), test.wants...)
		})
	}
}

func TestCheckServiceAcceptsASnapshotInMapOrder(t *testing.T) {
	t.Parallel()
	cfg := of(func() raftonce.Service { return raftonce.Group(newSet(), new(list)) })
	if err := clustertest.CheckService(cfg, bytes.Fields([]byte("a b c d e f a g h i j k"))...); err != nil {
		t.Error(err)
	}
}
