package clustertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/load"
	"github.com/raftonce/raftonce/clustertest/internal/pair"
	"github.com/raftonce/raftonce/clustertest/internal/probe"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/schedule"
)

// world is what one seed of a simulation runs: a cluster, or two that are linked both ways.
type world struct {
	cfg      Config
	s        Schedule
	settings settings
	clusters []*simulated
}

// simulated is one cluster of a world.
type simulated struct {
	schedule.Config
	dir    string
	side   *pair.Side // nil unless it is linked
	report Report
	err    error
}

func (w *world) reports() (all []Report) {
	for _, c := range w.clusters {
		all = append(all, c.report)
	}
	return all
}

func (w *world) run(seed uint64, dir string) (err error) {
	if !w.settings.linked {
		err = w.add(seed, dir, nil)
	} else {
		sides := pair.New(w.cfg.Links)
		err = cmp.Or(w.add(seed, dir, sides[0]), w.add(^seed, filepath.Join(dir, "second"), sides[1]))
	}
	if err == nil {
		var running sync.WaitGroup
		for _, c := range w.clusters {
			running.Go(c.run)
		}
		running.Wait()
		w.checkLinks()
	}
	for i, c := range w.clusters {
		closeErr := c.Sim.Close()
		if errors.Is(c.err, pair.ErrAbandoned) {
			continue
		}
		if c.err = cmp.Or(c.err, closeErr, c.Sim.Journal.Failure()); c.err != nil && c.side != nil {
			c.err = fmt.Errorf("in cluster %d of a pair: %w", i+1, c.err)
		}
		if c.err != nil {
			err = errors.Join(err, withEvidence(c.err, c.Sim.Log, c.dir))
		}
	}
	return err
}

// add prepares a cluster, and starts none of its nodes.
func (w *world) add(seed uint64, dir string, side *pair.Side) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	d := w.settings
	sim, err := rig.NewSimulation(w.releases(dir, side), d.kind, d.hardware)
	if err != nil {
		return err
	}
	c := &simulated{dir: dir, side: side, report: Report{Seed: seed, Faults: map[string]int{}}, Config: schedule.Config{
		Rig: sim.Rig, Sim: sim, Seed: seed, Plan: d.plan, Picture: filepath.Join(dir, pictureFile),
		Load: &load.Load{
			History: load.NewHistory(), Config: sim.ClientConfig, Command: w.s.withCommand(w.cfg).Command, Query: w.s.Query,
			Rate: d.rate, Bulk: d.commandBytes, Tempo: d.tempo, Apply: sim.Apply, NodeQuery: sim.Query, Plain: d.kind.RunsPlainFSM(),
		},
	}}
	if !d.kind.RunsPlainFSM() {
		c.Probe = probe.NewLoad(sim.ClientConfig, d.tempo, dir)
	}
	if side != nil {
		c.Partner, c.Probe.Linked, side.Sim, side.Probe = side, true, sim, c.Probe
	}
	w.clusters = append(w.clusters, c)
	return nil
}

// releases returns the configuration of a cluster's nodes.
func (w *world) releases(dir string, side *pair.Side) rig.Config {
	cfg := w.cfg
	if w.settings.rolls && cfg.Previous == nil {
		first := cfg
		first.Version, cfg.Version, cfg.Previous = 1, 2, &first
	}
	latest := w.release(cfg, dir, side)
	if cfg.Previous != nil {
		previous := w.release(*cfg.Previous, dir, side)
		latest.Previous = &previous
	}
	return latest
}

func (w *world) release(cfg Config, dir string, side *pair.Side) rig.Config {
	rigConfig := cfg.witnessed(dir, w.settings.preset)
	rigConfig.Nodes, rigConfig.Tempo = w.settings.nodes, w.settings.tempo
	configure := rigConfig.Configure
	rigConfig.Configure = func(c *raftonce.Config) {
		configure(c)
		// The user's need not suit the timeouts that were drawn, nor the checks' bounds; and no address is real.
		if c.StallTimeout, c.Links = 0, nil; side != nil {
			side.Configure(c)
		}
	}
	return rigConfig
}

func (c *simulated) run() {
	if c.err = inflict(context.Background(), c.Config, &c.report, func(Report) {}); c.side != nil {
		c.side.End()
	}
}

// checkLinks fails both clusters for one link, so that both timelines are shown.
func (w *world) checkLinks() {
	if !w.settings.linked || w.clusters[0].err != nil || w.clusters[1].err != nil {
		return
	}
	for i, c := range w.clusters {
		arrived, err := c.side.Check()
		if c.report.Checked["linked messages"] = arrived; err != nil {
			c.err, w.clusters[1-i].err = err, errors.New("it is the receiver")
			return
		}
	}
}
