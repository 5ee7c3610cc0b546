package main

import (
	"fmt"
	"strings"

	"github.com/raftonce/raftonce/bench/internal/report"
	"github.com/raftonce/raftonce/bench/internal/system"
)

// standings holds the results of compare.
type standings map[contender]samples

// ratio divides the medians of a figure, if both contenders ran.
func (s standings) ratio(figure func(samples) report.Series, a, b contender) (float64, bool) {
	if s[a] == nil || s[b] == nil {
		return 0, false
	}
	return figure(s[a]).Median() / figure(s[b]).Median(), true
}

// tabulate prints the table of one load, and returns its part of the chart.
func (s standings) tabulate(e env, inFlight int, heat []contender) report.Panel {
	panel := report.Panel{Title: count(inFlight) + " in flight"}
	table := report.NewTable(e.out, panel.Title, closedHeads("System", "To raft", "To Dragonboat", "Allocations a command")...)
	for _, who := range heat {
		against := func(peer system.Name) string {
			if ratio, ok := s.ratio(samples.rate, who, contender{peer, inFlight}); ok {
				return report.Ratio(ratio)
			}
			return ""
		}
		table.Row(s[who].closedRow(who.label(), against(system.Raft), against(system.Dragonboat), report.Number(s[who].allocs().Median()))...)
		if who.system != system.RaftonceSlow && who.system != system.Echo { // which are yardsticks, and no contenders
			ours := strings.HasPrefix(string(who.system), string(system.Raftonce))
			panel.Bars = append(panel.Bars, report.Bar{Label: who.label(), Runs: s[who].rate(), Highlight: ours})
		}
	}
	return panel
}

func (s standings) judge(targets report.Targets) {
	ours := func(inFlight int) contender { return contender{system.Raftonce, inFlight} }
	for _, target := range []struct {
		ours, peer contender
		times      float64
	}{
		{ours(1), contender{system.Dragonboat, 1}, 1.7},
		{ours(64), contender{system.Dragonboat, 64}, 2.5},
		{ours(1024), contender{system.Dragonboat, 1024}, 2.5},
		{contender{system.RaftonceClients, 1000}, contender{system.Echo, 1000}, 0.55},
		{contender{system.RaftonceBolt, 1024}, contender{system.Raft, 1024}, 2},
	} {
		what := fmt.Sprintf("throughput of %v, to %v", target.ours, target.peer)
		if ratio, ok := s.ratio(samples.rate, target.ours, target.peer); ok {
			targets.AtLeast(what, ratio, target.times, report.Ratio)
		} else {
			targets.Unmeasured(what)
		}
	}

	const tail, allocs = "p99 at 1,024, to Dragonboat's", "allocations a command at 1,024, client and nodes together"
	if ratio, ok := s.ratio(samples.p99, ours(1024), contender{system.Dragonboat, 1024}); ok {
		targets.AtMost(tail, ratio, 1, report.Ratio)
	} else {
		targets.Unmeasured(tail)
	}
	if runs := s[ours(1024)]; runs != nil {
		targets.AtMost(allocs, runs.allocs().Median(), 6, report.Number)
	} else {
		targets.Unmeasured(allocs)
	}
	const lone = "a lone command, in syncs"
	if runs := s[contender{system.RaftonceSlow, 1}]; runs != nil {
		targets.Under(lone, runs.p50().Median()/float64(system.SlowSync), 1.5, report.Number)
	} else {
		targets.Unmeasured(lone)
	}
}
