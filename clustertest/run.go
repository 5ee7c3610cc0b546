package clustertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/load"
	"github.com/raftonce/raftonce/clustertest/internal/probe"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/schedule"
)

const (
	maxRate         = 100_000
	defaultDuration = 5 * time.Second
)

// Schedule describes a [Run], or a call of [Simulate]. Its functions are never called
// concurrently with themselves.
type Schedule struct {
	// Seed picks the faults and the commands. 0 means a random one. Timing is
	// real, so a seed replays a run only roughly.
	Seed uint64
	// Duration is how long faults go on. The default is 5 seconds.
	Duration time.Duration
	// Rate is the commands submitted a second. The default is 2,000, and the
	// most is 100,000. Simulate draws a low one for each cluster.
	Rate int

	// Command returns a command for Config.Service, and is required with one.
	Command func(*rand.Rand) []byte
	// Query, if set, returns a query for Config.Service, which must then be a
	// raftonce.Querier. One that changes the state makes the replicas differ.
	Query func(*rand.Rand) []byte

	// Process, if set, gives each node a process of its own, which is killed with
	// SIGKILL and frozen with SIGSTOP. It returns a new command for a program that
	// calls [ServeNode] with the same Config. It needs a Unix system.
	Process func() *exec.Cmd

	// Progress, if set, is called at the start, which tells the seed, and after
	// each round that has passed its checks. Simulate calls it after each cluster.
	Progress func(Report)
}

// Run starts a cluster, and inflicts random faults on it under load. With no
// Config.Service, it runs a built-in one. Every 10 seconds or less it makes the
// cluster whole, and checks that
//
//   - every command gets an answer, and no node has stopped;
//   - each applied at most once, and each that was acked exactly once, with the
//     reply that its caller got, in its session's order, with no holes;
//   - each key ran once, and each offer arrived once and in order;
//   - every error is of exactly one class, and that class is true;
//   - timers, events, effects, session notices, cursors and deadlines keep their
//     promises;
//   - no term had two leaders, the replicas are identical, and Config.Invariant held;
//   - the history, with its queries, is linearizable.
//
// It stops at the first round with a violation. The error then has the seed, and
// names a directory that is kept, with the log, the nodes' files and, if need
// be, Porcupine's picture. If ctx ends, the round is cut short and checked.
//
// The faults include wiped disks, and one node more or less, so Config.Service
// may be called with one more ID than Config.Nodes has.
//
// The service runs inside one of the kit's, in a group with another, and that is
// what Configure sees. The kit puts 9 bytes before each command, which a
// raftonce.Config.Check sees too, and up to 21 before each reply. The service's
// effects go to the handler that Configure sets, or are dropped. Sessions last 1.5
// seconds, unless Configure says otherwise, and keys at least a minute.
func Run(ctx context.Context, cfg Config, s Schedule) (Report, error) {
	report := Report{Seed: cmp.Or(s.Seed, rand.Uint64N(1e9)+1), Faults: map[string]int{}}
	s = s.withCommand(cfg)
	if err := cmp.Or(cfg.checkBuiltIn(), s.check()); err != nil {
		return report, fmt.Errorf("clustertest: %w", err)
	}
	dir, err := os.MkdirTemp("", "clustertest-")
	if err != nil {
		return report, fmt.Errorf("clustertest: %w", err)
	}
	if err := s.run(ctx, cfg, dir, &report); err != nil {
		return report, fmt.Errorf("clustertest: seed %d: %w\nthe log and the nodes' files are in %s", report.Seed, err, dir)
	}
	return report, os.RemoveAll(dir)
}

// withCommand gives a schedule for the built-in service its commands.
func (s Schedule) withCommand(cfg Config) Schedule {
	if !cfg.hasService() && s.Command == nil {
		s.Command = load.ChainCommand
	}
	return s
}

func (s Schedule) check() error {
	switch {
	case s.Command == nil:
		return errors.New("Schedule.Command is nil; give a function that returns a command for Config.Service")
	case s.Duration < 0:
		return fmt.Errorf("Schedule.Duration is %v; it must be positive, or 0 for the default", s.Duration)
	case s.Rate < 0 || s.Rate > maxRate:
		return fmt.Errorf("Schedule.Rate is %d; it must be from 1 to %d, or 0 for the default", s.Rate, maxRate)
	}
	return nil
}

func (s Schedule) run(ctx context.Context, cfg Config, dir string, report *Report) (err error) {
	rigConfig := cfg.witnessed(dir, soakSettings)
	rigConfig.Command = s.Process
	r, err := rig.New(rigConfig)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = withEvidence(err, r.Log, dir)
		}
		err = errors.Join(err, r.Close())
	}()

	rate := cmp.Or(s.Rate, 2000)
	return inflict(ctx, schedule.Config{
		Rig: r, Seed: report.Seed, Plan: schedule.Soak(cmp.Or(s.Duration, defaultDuration), rate), Picture: filepath.Join(dir, pictureFile),
		Load:  &load.Load{History: load.NewHistory(), Config: r.ClientConfig, Command: s.Command, Query: s.Query, NodeQuery: r.Query, Rate: rate, Tempo: r.Tempo},
		Probe: probe.NewLoad(r.ClientConfig, r.Tempo, dir),
	}, report, s.progress)
}

// soakSettings has sessions short enough for some to expire, and keys that outlast a round,
// which is as long as the load repeats one.
func soakSettings(c *raftonce.Config) {
	c.SessionTTL, c.Limits.KeyRetention = 1500*time.Millisecond, time.Minute
}

func (s Schedule) progress(r Report) {
	if s.Progress != nil {
		r.Faults, r.Checked = maps.Clone(r.Faults), maps.Clone(r.Checked)
		s.Progress(r)
	}
}

// ServeNode runs one node of a [Run] with [Schedule].Process, in the process that
// this started. When it returns, the program should exit.
func ServeNode(cfg Config) error {
	if err := rig.Serve(cfg.witnessed("", soakSettings)); err != nil {
		return fmt.Errorf("clustertest: %w", err)
	}
	return nil
}
