package clustertest_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
)

func TestSeededScheduleFindsNoViolation(t *testing.T) {
	t.Parallel()
	report, err := clustertest.Run(t.Context(), clustertest.Config{}, clustertest.Schedule{Seed: 1, Duration: 7 * time.Second, Rate: 1000})
	if t.Log(report, report.Faults, report.Checked); err != nil {
		t.Fatal(err)
	}
	if len(report.Faults) == 0 || report.Offers < 2 || report.NotApplied == 0 || report.Checked["queries"] == 0 ||
		report.Checked["cursors"] == 0 || report.Checked["events"] == 0 || report.Checked["timers"] < 2 || report.Checked["effects"] < 2 {
		t.Error("the run did too little to show anything")
	}
}

func empty(*rand.Rand) []byte { return nil }

// runFlawed returns the error of a run, and the directory that it kept.
func runFlawed(t *testing.T, cfg clustertest.Config, s clustertest.Schedule) (string, error) {
	t.Helper()
	dir := t.TempDir()
	for _, variable := range []string{"TMPDIR", "TMP"} {
		t.Setenv(variable, dir)
	}
	// It stops at the first violation, so this bound costs nothing.
	s.Seed, s.Duration, s.Rate = 2, 2*time.Minute, 300
	report, err := clustertest.Run(t.Context(), cfg, s)
	if report.Violations == 0 {
		t.Errorf("no violation was counted: %v", report)
	}
	return dir, err
}

func TestScheduleCatchesMapOrderAndKeepsTheEvidence(t *testing.T) {
	dir, err := runFlawed(t, of(func() raftonce.Service { return mapOrder{newSet()} }), clustertest.Schedule{Command: func(r *rand.Rand) []byte {
		if r.IntN(10) == 0 {
			return []byte("list")
		}
		return []byte(strconv.Itoa(r.IntN(50)))
	}})
	mentions(t, err, "seed 2", "replicas differ from entry", dir)
	logs, _ := filepath.Glob(filepath.Join(dir, "*", "log.txt"))
	if len(logs) != 1 {
		t.Fatalf("the logs kept are %q", logs)
	}
	if log, err := os.ReadFile(logs[0]); err != nil || len(log) < 100 {
		t.Errorf("the log is %q: %v", log, err)
	}
}

func TestScheduleCatchesASnapshotThatForgetsAField(t *testing.T) {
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
	_, err := runFlawed(t, of(func() raftonce.Service { return new(nosy) }), clustertest.Schedule{Command: empty, Query: empty})
	mentions(t, err, "replicas differ")
}

// nosy is a list that keeps its queries too.
type nosy struct{ list }

func (n *nosy) Query(_ *raftonce.QueryContext, query []byte) ([]byte, error) {
	return n.Apply(nil, query)
}
