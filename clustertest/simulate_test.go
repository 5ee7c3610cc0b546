package clustertest_test

import (
	"context"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
)

var keptLog = regexp.MustCompile(`the log is in (.*clustertest-\d+)`)

// simulateFlawed returns the error of a simulation that must fail, and checks that its log is kept.
func simulateFlawed(t *testing.T, cfg clustertest.Config, s clustertest.Schedule) error {
	t.Helper()
	s.Duration = 2 * time.Minute // it stops at the first violation, so this costs nothing
	report, err := clustertest.TrySimulate(t, cfg, s)
	if err == nil || report.Violations == 0 {
		t.Fatalf("no violation was counted: %v, %v", report, err)
	}
	dir := keptLog.FindStringSubmatch(err.Error())[1]
	if log, err := os.ReadFile(filepath.Join(dir, "log.txt")); err != nil || len(log) < 100 {
		t.Errorf("the log is %q: %v", log, err)
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Error(err)
	}
	return err
}

func TestFailureSaysHowToGetTheSameSettingsAgain(t *testing.T) {
	schedule := clustertest.Schedule{Command: randomTransfer}
	leaky := leaky
	leaky.Nodes = 3
	first := simulateFlawed(t, leaky, schedule)
	mentions(t, first, "the bank has", "start n1", "leads term", "VIOLATION: the invariant", "heartbeat timeout", "faults: ")
	again := regexp.MustCompile(`CLUSTERTEST_SEED=(\d+) go test -run '\^` + t.Name() + `\$'`).FindStringSubmatch(first.Error())
	if again == nil {
		t.Fatalf("there is no command in: %v", first)
	}

	t.Setenv("CLUSTERTEST_SEED", again[1])
	settings := regexp.MustCompile(`(?s)\nnodes: .*\nfaults: [^\n]*`)
	mentions(t, simulateFlawed(t, leaky, schedule), "seed "+again[1]+":", settings.FindString(first.Error()))
}

func TestSimulateCatchesASnapshotThatForgetsAField(t *testing.T) {
	err := simulateFlawed(t, of(func() raftonce.Service { return &forgetful{set: newSet()} }), clustertest.Schedule{Command: empty})
	mentions(t, err, "seed")
}

// largeTransfer has a receipt, and never fails.
func largeTransfer(*rand.Rand) []byte { return []byte{1, 1, 49} }

func wantOnlyReceipts(t *testing.T, sent *receipts) {
	t.Helper()
	if len(sent.byID) == 0 {
		t.Error("the handler has had no effect")
	}
	for id, body := range sent.byID {
		if body != "49 from 1 to 1" {
			t.Fatalf("effect %s is %q, which is not the service's", id, body)
		}
	}
}

func TestSimulateGivesTheServicesEffectsToTheUsersHandler(t *testing.T) {
	sent := &receipts{byID: map[string]string{}}
	report := clustertest.Simulate(t, clustertest.Config{Service: newBank, Configure: func(c *raftonce.Config) { c.Effects = sent.send }},
		clustertest.Schedule{Duration: time.Millisecond, Command: largeTransfer})
	wantOnlyReceipts(t, sent)
	if report.Clusters == 0 || report.Simulated < time.Second || report.Commands == 0 {
		t.Errorf("the report is %v", report)
	}
}

// tally is a raft.FSM that counts its commands.
type tally struct {
	count   uint64
	forgets bool
	applied *atomic.Int64
}

func (f *tally) Apply(*raft.Log) any {
	f.applied.Add(1)
	f.count++
	return binary.BigEndian.AppendUint64(nil, f.count)
}

func (f *tally) Snapshot() (raft.FSMSnapshot, error) {
	if f.forgets {
		return tallySnapshot(0), nil
	}
	return tallySnapshot(f.count), nil
}

func (f *tally) Restore(r io.ReadCloser) error { return binary.Read(r, binary.BigEndian, &f.count) }

type tallySnapshot uint64

func (s tallySnapshot) Persist(sink raft.SnapshotSink) error {
	if err := binary.Write(sink, binary.BigEndian, uint64(s)); err != nil {
		return err
	}
	return sink.Close()
}

func (tallySnapshot) Release() {}

func TestSimulateRunsAPlainFSMWrappedAndCatchesItsFlaw(t *testing.T) {
	var applied atomic.Int64
	config := func(forgets bool) clustertest.Config {
		return of(func() raftonce.Service { return clustertest.FSM{Inner: &tally{forgets: forgets, applied: &applied}} })
	}
	report := clustertest.Simulate(t, config(false), clustertest.Schedule{Duration: time.Millisecond, Command: empty})
	if report.Commands == 0 || applied.Load() == 0 {
		t.Errorf("the FSM has had %d commands, and the report is %v", applied.Load(), report)
	}
	mentions(t, simulateFlawed(t, config(true), clustertest.Schedule{Command: empty}), "attached, with a wrapped")
}

func TestSimulateRefusesBadInputByName(t *testing.T) {
	for want, test := range map[string]struct {
		cfg  clustertest.Config
		s    clustertest.Schedule
		seed string
	}{
		"Schedule.Command":  {cfg: clustertest.Config{Service: newList}},
		"Schedule.Duration": {s: clustertest.Schedule{Duration: -1}},
		"Schedule.Process":  {s: clustertest.Schedule{Process: func() *exec.Cmd { return nil }}},
		"Config.Nodes":      {cfg: clustertest.Config{Nodes: -1}},
		"CLUSTERTEST_SEED":  {seed: "seven"},
	} {
		t.Setenv("CLUSTERTEST_SEED", test.seed)
		if _, err := clustertest.TrySimulate(t, test.cfg, test.s); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want an error that names %s", err, want)
		}
	}
}

func TestSimulatePassesASoundServiceUnderTheUsersOwnSettings(t *testing.T) {
	for name, configure := range map[string]func(*raftonce.Config){
		"small messages":      func(c *raftonce.Config) { c.Limits.MaxMessageBytes = 256 },
		"short key retention": func(c *raftonce.Config) { c.Limits.KeyRetention = time.Second },
		"short stall timeout": func(c *raftonce.Config) { c.StallTimeout = 500 * time.Millisecond },
		"slow handler": func(c *raftonce.Config) {
			c.Effects = func(context.Context, raftonce.Effect) error {
				time.Sleep(200 * time.Millisecond)
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			// The seed has one node, and commands for 86 seconds at 43 a second.
			clustertest.Simulate(t, clustertest.Config{Service: newBank, Configure: configure},
				clustertest.Schedule{Seed: 752198202135, Duration: time.Millisecond, Command: largeTransfer})
		})
	}
}

func TestSimulateSaysThatEveryCommandIsTooLarge(t *testing.T) {
	cfg := clustertest.Config{Service: newBank, Configure: func(c *raftonce.Config) { c.Limits.MaxMessageBytes = 256 }}
	err := simulateFlawed(t, cfg, clustertest.Schedule{Seed: 752198202135, Command: func(*rand.Rand) []byte { return make([]byte, 256) }})
	mentions(t, err, "no command of Schedule.Command fits", "the limit is 256")
}

// The seed kills a founder at once, which would keep the cluster at format 1, and then deploys reworded errors.
func TestSimulateUpgradesNoClusterThatIsStillAtFormat1(t *testing.T) {
	clustertest.Simulate(t, clustertest.Config{}, clustertest.Schedule{Seed: 575586419078, Duration: time.Millisecond})
}
