package schedule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/disk"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// The names of the faults that the code refers to.
const (
	addNode      = "add node"
	removeNode   = "remove node"
	snapshot     = "snapshot"
	narrow       = "narrow link"
	slowSnapshot = "slow Snapshot"
	strand       = "left behind"
	slowRestore  = "slow Restore"
	flood        = "flood of entries"
	transfer     = "transfer"
	crash        = "crash between writes"
	powerCut     = "power cut"
	powerTrap    = "power cut between writes"
	failedSync   = "failed sync"
	fullDisk     = "full disk"
	replay       = "replayed connection"
	clockJump    = "clock jump"
	restore      = "restore of a backup"
	raftRestore  = "raft's Restore"
	mend         = "mend"
	upgrade      = "upgrade"
)

// How long faults last, in heartbeat timeouts. Heavy ones end on either side of raft's
// timeouts, and a client's on either side of its session's.
const (
	outage       = 3
	clientOutage = 8
	slowness     = 10
	// A latent fault does little until another comes, so it has to wait for one.
	latent = 150
)

// soakFaults are those that any rig can suffer.
var soakFaults = []fault{
	{"kill", 12, true, outage, kill},
	{"stop", 5, true, outage, stop},
	{"kill all", 1, true, outage / 8.0, killAll},
	{"freeze", 8, true, outage, freeze},
	{"partition", 8, true, outage, partition},
	{"one-way cut", 8, true, outage, cutOneWay},
	{"wipe", 8, true, outage / 4.0, (*run).wipe},
	{addNode, 10, false, 0, (*run).grow},
	{removeNode, 24, false, 0, (*run).shrink},
	{"client cut", 3, false, clientOutage, cutClient},
	{snapshot, 10, false, 0, (*run).snapshot},
	{transfer, 24, false, 0, (*run).transfer},
	{"frame noise", 5, false, outage, frameNoise},
	{"rpc noise", 5, false, outage, rpcNoise},
}

// simulatedFaults need a simulation.
var simulatedFaults = []fault{
	{crash, 16, false, outage, setTraps(disk.Crash)},
	{powerCut, 10, true, outage, cutPower},
	{"power cut of all", 4, true, outage / 8.0, cutAllPower},
	{"power cut behind a hung disk", 4, true, 0, outrunDisk},
	{powerTrap, 16, false, outage, setTraps(disk.PowerCut)},
	{failedSync, 8, false, outage, setTraps(disk.FailedSync)},
	{fullDisk, 6, false, outage, setTraps(disk.FullDisk)},
	{"flipped bit", 4, true, outage / 4.0, flipBit},
	{"slow disk", 6, false, slowness, dragDisk},
	{"hung disk", 6, true, slowness, hangDisk},
	{"slow Apply", 3, false, slowness, dragApply},
	{"hung Apply", 6, true, slowness, hangApply},
	{slowSnapshot, 6, false, latent, dragSnapshot},
	{slowRestore, 6, false, latent, dragRestore},
	{narrow, 6, false, latent, narrowLinks},
	{flood, 6, false, latent, floodLog},
	{strand, 8, true, 0, (*run).strand},
	{"cut inside requests", 5, false, outage, cutInsideRequests},
	{replay, 10, false, 0, replayConnection},
	{clockJump, 5, false, slowness, skew},
	{"copied directory", 4, false, 0, (*run).copyDirectory},
	{restore, 1, false, 0, (*run).restoreBackup},
	{"recovery", 1, false, 0, (*run).recover},
	{raftRestore, 2, false, 0, (*run).rewind},
	{mend, 12, false, 0, (*run).mend},
}

// Plan says which faults a run has, and how they are spread over its time.
type Plan struct {
	Duration, Round time.Duration
	Pause           time.Duration // the longest between two faults
	Overlap         int           // one fault in so many may come while another has a node out
	Lateness        time.Duration // the longest that a copy of a message takes
	Lulls           bool          // each round ends with one; this needs a simulation
	faults          []fault
}

// Soak returns the plan of a run on a real clock, with so many commands a second.
func Soak(duration time.Duration, rate int) Plan {
	const roundCommands = 40_000
	return Plan{
		Duration: duration, Round: min(10*time.Second, roundCommands*time.Second/time.Duration(rate)),
		Pause: 120 * time.Millisecond, Overlap: 12, Lateness: 600 * time.Millisecond, faults: soakFaults,
	}
}

// Draw returns the plan of a simulated run. It has only a few kinds of fault, because all of
// them at once hide each other. If lasting is not 0, one or two kinds last up to that long.
func Draw(r *rand.Rand, t tempo.Tempo, lasting time.Duration) Plan {
	p := Plan{
		Round: t.Heartbeats(float64(tempo.Between(r, 15, 60))), Pause: tempo.Between(r, t.Heartbeat/8, t.Heartbeat),
		Overlap: tempo.Pick(r, 1, 2, 4, 12), Lateness: tempo.Between(r, t.Heartbeat, 30*time.Second),
	}
	all := slices.Concat(soakFaults, simulatedFaults)
	r.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	stretch, long := tempo.Pick(r, 1, 1, 4), 0
	if lasting > 0 {
		p.Round, p.Pause = lasting*5/4, tempo.Between(r, t.Heartbeat, lasting/8)
		stretch, long = 16, 1+r.IntN(2)
	}
	p.Duration = p.Round * time.Duration(tempo.Pick(r, 1, 1, 2))
	take := func(wanted func(fault) bool) {
		i := slices.IndexFunc(all, wanted)
		f := all[i]
		all = slices.Delete(all, i, i+1)
		f.weight *= tempo.Between(r, 1, 8)
		f.longest *= float64(tempo.Between(r, 1, stretch+1))
		if f.longest > 0 && long > 0 {
			f.longest = float64(lasting) / float64(t.Heartbeat)
			long--
		}
		p.faults = append(p.faults, f)
	}
	need := func(wanted func(fault) bool) {
		if !slices.ContainsFunc(p.faults, wanted) {
			take(wanted)
		}
	}
	for kinds := tempo.Between(r, 3, 14); len(p.faults) < kinds || long > 0; {
		take(func(fault) bool { return true })
	}
	// Either of these alone would soon have nothing to do.
	if p.has(addNode) || p.has(removeNode) {
		need(named(addNode))
		need(named(removeNode))
	}
	// The power may fail at any time in most clusters. What it finds shows only beside other faults.
	if r.IntN(3) > 0 {
		need(named(powerCut, powerTrap))
	}
	// A latent fault shows in a node that has to catch up.
	if p.has(slowSnapshot, slowRestore, narrow, flood) && r.IntN(3) > 0 {
		need(named(strand))
	}
	return p
}

// Roll adds the steps of a rolling upgrade, which take from a moment to all of the first round.
func (p *Plan) Roll(r *rand.Rand) {
	p.faults = append(p.faults, fault{upgrade, tempo.Between(r, 4, 200), true, outage, (*run).upgrade})
}

func named(names ...string) func(fault) bool {
	return func(f fault) bool { return slices.Contains(names, f.name) }
}

func (p Plan) has(names ...string) bool { return slices.ContainsFunc(p.faults, named(names...)) }

// LinksNarrow reports whether the size of commands can make a difference to the network.
func (p Plan) LinksNarrow() bool { return p.has(narrow) }

// ClocksDiffer reports whether the nodes' clocks may run at different rates.
func (p Plan) ClocksDiffer() bool { return p.has(clockJump) }

func (p Plan) pick(r *rand.Rand) fault {
	total := 0
	for _, f := range p.faults {
		total += f.weight
	}
	roll := r.IntN(total)
	return p.faults[slices.IndexFunc(p.faults, func(f fault) bool {
		roll -= f.weight
		return roll < 0
	})]
}

func (p Plan) String() string {
	var kinds []string
	for _, f := range p.faults {
		if kinds = append(kinds, f.name); f.longest > 0 {
			kinds[len(kinds)-1] += fmt.Sprintf(" (%.3g)", f.longest)
		}
	}
	return fmt.Sprintf("%v in rounds of %v, up to %v apart, and lasting up to so many heartbeat timeouts: %s",
		p.Duration.Round(time.Second), p.Round.Round(time.Second), p.Pause.Round(time.Millisecond), strings.Join(kinds, ", "))
}
