package clustertest_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
)

func TestSeededScheduleFindsNoViolation(t *testing.T) {
	t.Parallel()
	// A busy machine needs longer to do enough.
	for duration := 7 * time.Second; duration < time.Minute; duration *= 2 {
		report, err := clustertest.Run(t.Context(), clustertest.Config{}, clustertest.Schedule{Seed: 1, Duration: duration, Rate: 1000})
		if t.Log(report, report.Faults, report.Checked); err != nil {
			t.Fatal(err)
		}
		if checked := report.Checked; len(report.Faults) > 0 && report.Offers >= 2 && report.NotApplied > 0 &&
			checked["queries"] > 0 && checked["reads on nodes"] > 0 && checked["cursors"] > 0 && checked["events"] > 0 && checked["timers"] >= 2 && checked["effects"] >= 2 {
			return
		}
	}
	t.Error("the runs did too little to show anything")
}

func empty(*rand.Rand) []byte { return nil }

// runFlawed returns the error of a run, and the directory that it kept.
func runFlawed(t *testing.T, cfg clustertest.Config, s clustertest.Schedule) (string, error) {
	t.Helper()
	// It stops at the first violation, so this bound costs nothing.
	s.Seed, s.Duration, s.Rate = 2, 2*time.Minute, 300
	report, err := clustertest.Run(t.Context(), cfg, s)
	if report.Violations == 0 {
		t.Fatalf("no violation was counted: %v, %v", report, err)
	}
	_, dir, _ := strings.Cut(err.Error(), "the nodes' files are in ")
	if !strings.HasPrefix(dir, filepath.Join(os.TempDir(), "clustertest-")) {
		t.Fatalf("the error names no directory of the kit's: %v", err)
	}
	t.Cleanup(func() {
		if !t.Failed() {
			_ = os.RemoveAll(dir)
		}
	})
	return dir, err
}

func TestScheduleCatchesMapOrderAndKeepsTheEvidence(t *testing.T) {
	t.Parallel()
	dir, err := runFlawed(t, of(func() raftonce.Service { return mapOrder{newSet()} }), clustertest.Schedule{Command: func(r *rand.Rand) []byte {
		if r.IntN(10) == 0 {
			return []byte("list")
		}
		return []byte(strconv.Itoa(r.IntN(50)))
	}})
	mentions(t, err, "seed 2", "replicas differ from entry")
	if log, err := os.ReadFile(filepath.Join(dir, "log.txt")); err != nil || len(log) < 100 {
		t.Errorf("the log is %q: %v", log, err)
	}
}

func TestScheduleCatchesASnapshotThatForgetsAField(t *testing.T) {
	t.Parallel()
	_, err := runFlawed(t, of(func() raftonce.Service { return &forgetful{set: newSet()} }), clustertest.Schedule{Command: empty})
	mentions(t, err, "replicas differ from entry")
}

func TestRunRefusesBadInputByName(t *testing.T) {
	for want, test := range map[string]struct {
		cfg clustertest.Config
		s   clustertest.Schedule
	}{
		"Schedule.Command":  {cfg: clustertest.Config{Service: newList}},
		"Schedule.Duration": {s: clustertest.Schedule{Duration: -1}},
		"Schedule.Rate":     {s: clustertest.Schedule{Rate: -1}},
		"Config.Nodes":      {cfg: clustertest.Config{Nodes: -1}},
	} {
		_, err := clustertest.Run(t.Context(), test.cfg, test.s)
		mentions(t, err, want)
	}
}

func TestScheduleCatchesAQueryThatWrites(t *testing.T) {
	t.Parallel()
	_, err := runFlawed(t, of(func() raftonce.Service { return new(nosy) }), clustertest.Schedule{Command: empty, Query: empty})
	mentions(t, err, "replicas differ")
}

// nosy is a list that keeps its queries too.
type nosy struct{ list }

func (n *nosy) Query(_ *raftonce.QueryContext, query []byte) ([]byte, error) {
	return n.Apply(nil, query)
}

// accidental always gives the same reply, but panics if happens says so.
type accidental struct {
	list
	happens func(*raftonce.Context) bool
	reply   string
}

func (a *accidental) Apply(c *raftonce.Context, _ []byte) ([]byte, error) {
	if a.happens(c) {
		panic("an accident")
	}
	return []byte(a.reply), nil
}

func TestScheduleReportsANodeThatARestartWouldMend(t *testing.T) {
	t.Parallel()
	var happened atomic.Bool
	once := func(*raftonce.Context) bool { return !happened.Swap(true) }
	_, err := runFlawed(t, of(func() raftonce.Service { return &accidental{happens: once} }), clustertest.Schedule{Command: empty})
	mentions(t, err, "an accident")
}

func TestScheduleReportsADifferenceThatEndsInACrash(t *testing.T) {
	t.Parallel()
	// The nodes differ from their first entry on. The kit has seen that once two of
	// them have gone on to another, and the second to do so panics.
	var firstEntry atomic.Uint64
	var firstNode atomic.Value
	cfg := clustertest.Config{Service: func(id string) raftonce.Service {
		return &accidental{reply: id, happens: func(c *raftonce.Context) bool {
			if firstEntry.CompareAndSwap(0, c.Index()); c.Index() == firstEntry.Load() {
				return false
			}
			firstNode.CompareAndSwap(nil, id)
			return firstNode.Load() != id
		}}
	}}
	_, err := runFlawed(t, cfg, clustertest.Schedule{Command: empty})
	mentions(t, err, "replicas differ from entry")
}

// terse knows one command, and its success is a nil pointer in an error.
type terse struct{ list }

func (*terse) Apply(_ *raftonce.Context, cmd []byte) ([]byte, error) {
	if string(cmd) != "known" {
		return nil, raftonce.ErrUnknownCommand
	}
	return nil, (*raftonce.ServiceError)(nil)
}

func TestScheduleTakesAnUnknownCommandOrANilErrorForNoViolation(t *testing.T) {
	t.Parallel()
	_, err := clustertest.Run(t.Context(), of(func() raftonce.Service { return new(terse) }), clustertest.Schedule{
		Duration: time.Second, Rate: 300,
		Command: func(r *rand.Rand) []byte { return []byte([]string{"known", "other"}[r.IntN(2)]) },
	})
	if err != nil {
		t.Error(err)
	}
}
