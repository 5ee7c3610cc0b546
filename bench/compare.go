package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"

	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/report"
	"github.com/raftonce/raftonce/bench/internal/system"
)

// compare runs raftonce and its peers in closed loops.
type compare struct {
	systems  []system.Name
	loads    []int
	clients  int
	runs     int
	span     load.Span
	profiles system.Profiles
	chart    string
}

// A contender is a system under one load.
type contender struct {
	system   system.Name
	inFlight int
}

func (c contender) String() string { return fmt.Sprintf("%s at %s", c.system, count(c.inFlight)) }

func (c contender) label() string {
	return map[system.Name]string{
		system.Raftonce:        "raftonce",
		system.RaftonceClients: "raftonce, " + count(c.inFlight) + " clients",
		system.RaftonceWAL:     "raftonce on raft-wal",
		system.RaftonceSlow:    "raftonce, each sync " + system.SlowSync.String(),
		system.RaftonceBolt:    "raftonce on boltstate",
		system.RaftonceScatter: "raftonce on boltstate, rows scattered",
		system.Echo:            "TCP echo, " + count(c.inFlight) + " connections",
		system.Raft:            "hashicorp/raft",
		system.RaftTuned:       "hashicorp/raft, tuned",
		system.Dragonboat:      "Dragonboat",
		system.NATS:            "NATS JetStream",
	}[c.system]
}

func (c *compare) declare(flags *flag.FlagSet) {
	option(flags, &c.systems, "systems", "raftonce,raftonce-slow,raftonce-clients,echo,raft,raft-tuned,dragonboat,nats", "`list` of systems", list(systemName))
	option(flags, &c.loads, "loads", "1,64,1024", "`list` of numbers of commands in flight; raftonce-slow and raftonce-wal run at the lowest", list(positive))
	option(flags, &c.clients, "clients", "1000", "`number` of clients for raftonce-clients and echo, which are listed with the highest load", positive)
	option(flags, &c.runs, "runs", "5", "`number` of runs of each system at each load", positive)
	spanOptions(flags, &c.span)
	flags.StringVar(&c.chart, "chart", "", "write an SVG chart to `file`")
	flags.StringVar(&c.profiles.CPU, "cpuprofile", "", "write a CPU profile to `file`, or to file.system-load-run if there are several runs")
	flags.StringVar(&c.profiles.Memory, "memprofile", "", "write an allocation profile to `file`, likewise")
}

// heat returns the contenders that are compared at one load.
func (c *compare) heat(inFlight int) (heat []contender) {
	for _, name := range c.systems {
		switch name {
		case system.RaftonceClients, system.Echo:
			if inFlight == slices.Max(c.loads) {
				heat = append(heat, contender{name, c.clients})
			}
		case system.RaftonceSlow, system.RaftonceWAL:
			if inFlight == slices.Min(c.loads) {
				heat = append(heat, contender{name, inFlight})
			}
		default:
			heat = append(heat, contender{name, inFlight})
		}
	}
	return heat
}

func (c *compare) run(ctx context.Context, e env) error {
	var all []contender
	for _, inFlight := range c.loads {
		all = append(all, c.heat(inFlight)...)
	}
	results, err := interleave(e, all, c.runs, func(who contender, run int) (load.Sample, error) {
		trial := system.Trial{System: who.system, InFlight: who.inFlight, Span: c.span, Profiles: c.profiles, Dir: e.dir}
		if len(all)*c.runs > 1 {
			trial.Profiles = c.profiles.WithSuffix(fmt.Sprintf(".%s-%d-%d", who.system, who.inFlight, run))
		}
		return trial.Run(ctx)
	})
	if err != nil {
		return err
	}

	fmt.Fprintf(e.out, "\nMedians of %d runs of %v. In each, every replica applied as many commands as were acked.\n", c.runs, c.span.Measured)
	var panels []report.Panel
	for _, inFlight := range c.loads {
		if heat := c.heat(inFlight); len(heat) > 0 {
			panels = append(panels, standings(results).tabulate(e, inFlight, heat))
		}
	}
	standings(results).judge(report.NewTargets(e.out))
	if c.chart == "" {
		return nil
	}
	title := fmt.Sprintf("Commands a second: median and range of %d runs, with a scale for each load", c.runs)
	return os.WriteFile(c.chart, report.Chart(title, panels), 0o644)
}
