package clustertest

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/bubble"
)

// seedVariable stands in for a Schedule.Seed of 0, so that a failure can be run again with no edit.
const seedVariable = "CLUSTERTEST_SEED"

// Simulate is [Run] on a simulated clock, network and disks, with whole nodes, real raft and
// real clients. It is the quick way to test a service. For Schedule.Duration of real time, it
// runs one short-lived cluster after another on each core. Each draws its own size, timeouts,
// limits and few kinds of fault, among them many that Run lacks: a crash between two writes,
// a disk that hangs, a narrow link, an outage of minutes, an operator's restore. With
// Config.Previous, each is upgraded meanwhile.
//
// Beside the checks of Run, it checks that a sound quorum commits, that a node which returns
// catches up, that Node.Ready tells the truth, and that no node's goroutines or connections
// pile up. At the first violation it fails the test, with that cluster's seed, settings and timeline.
//
// With a Schedule.Seed, or with CLUSTERTEST_SEED in the environment, every cluster has that
// seed. No seed fixes the order in which goroutines run, so a violation may take many to come again.
//
// Config's functions, and the services and handlers that they return, run in the bubbles of
// testing/synctest, several at once. They may sleep, but not while they hold a mutex that another
// call wants, and they must not use the network or share a channel between clusters.
func Simulate(t *testing.T, cfg Config, s Schedule) Report {
	t.Helper()
	report, err := simulate(t, cfg, s)
	if err != nil {
		t.Fatalf("clustertest: %v", err)
	}
	return report
}

// simulation is one call of Simulate.
type simulation struct {
	t     *testing.T
	cfg   Config
	s     Schedule
	user  userService
	began time.Time

	mu      sync.Mutex // also keeps the calls of the schedule's functions apart
	report  Report
	failure error // the first
}

func simulate(t *testing.T, cfg Config, s Schedule) (_ Report, err error) {
	if text := os.Getenv(seedVariable); s.Seed == 0 && text != "" {
		if s.Seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			return Report{}, fmt.Errorf("%s is %q; it must be a seed, as a failure prints it", seedVariable, text)
		}
	}
	if s.Process != nil {
		return Report{}, errors.New("Schedule.Process is set, and a simulation has no processes; use Run")
	}
	if err := cmp.Or(cfg.checkBuiltIn(), s.withCommand(cfg).check()); err != nil {
		return Report{}, err
	}
	if cfg.Previous != nil {
		if err := cfg.checkFollows(*cfg.Previous); err != nil {
			return Report{}, err
		}
	}
	m := &simulation{t: t, cfg: cfg, s: s, began: time.Now(), report: Report{Seed: s.Seed, Faults: map[string]int{}, Checked: map[string]int{}}}
	if m.user, err = m.cfg.examine(t.TempDir()); err != nil {
		return Report{}, err
	}
	m.s.Command, m.s.Query = m.oneAtATime(s.Command), m.oneAtATime(s.Query)
	var running sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		running.Go(func() {
			for m.note(m.runOne(cmp.Or(s.Seed, rand.Uint64N(1e12)+1))) {
				continue
			}
		})
	}
	running.Wait()
	return m.report, m.failure
}

func (m *simulation) oneAtATime(f func(*rand.Rand) []byte) func(*rand.Rand) []byte {
	if f == nil {
		return nil
	}
	return func(r *rand.Rand) []byte {
		m.mu.Lock()
		defer m.mu.Unlock()
		return f(r)
	}
}

// note takes in the result of one cluster or pair, and reports whether there is time for another.
func (m *simulation) note(reports []Report, dir string, failure error) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, one := range reports {
		m.report.add(one)
	}
	seed := reports[0].Seed
	m.report.Elapsed = time.Since(m.began)
	if failure != nil && m.failure == nil {
		m.report.Seed = seed
		m.failure = fmt.Errorf("seed %d: %w\nthe log is in %s\nto try this seed again and again: %s=%d go test -run '%s'",
			seed, failure, dir, seedVariable, seed, pattern(m.t.Name()))
	} else {
		m.failure = cmp.Or(m.failure, os.RemoveAll(dir))
	}
	if m.failure == nil {
		m.s.progress(m.report)
	}
	return m.failure == nil && m.report.Elapsed < cmp.Or(m.s.Duration, defaultDuration)
}

// pattern returns what -run needs to run one test alone, fit for single quotes.
func pattern(name string) string {
	return "^" + strings.NewReplacer("/", "$/^", "'", ".").Replace(regexp.QuoteMeta(name)) + "$"
}

// runOne runs one cluster, or a pair, from its founding to its end.
func (m *simulation) runOne(seed uint64) (_ []Report, dir string, err error) {
	failed := []Report{{Seed: seed, Violations: 1}}
	if dir, err = os.MkdirTemp("", "clustertest-"); err != nil {
		return failed, dir, err
	}
	w := &world{cfg: m.cfg, s: m.s, settings: draw(seed, m.cfg, m.s, m.user)}
	ended, err := bubble.Run(m.t, func() error { return w.run(seed, dir) })
	if err == nil {
		return w.reports(), dir, nil
	}
	if ended && len(w.clusters) > 0 { // or else they are still in use
		failed = w.reports()
		failed[0].Violations = max(failed[0].Violations, 1)
	}
	return failed, dir, fmt.Errorf("%w\n%v", err, w.settings)
}
