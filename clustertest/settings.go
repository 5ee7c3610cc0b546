package clustertest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/schedule"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
)

// simulatedPatience outlasts TCP's own, for a connection that has fallen silent.
const simulatedPatience = 4 * time.Minute

// settings is all that a seed decides about a simulated cluster, but for its faults and commands.
type settings struct {
	nodes    int
	kind     rig.Kind
	hardware rig.Hardware
	tempo    tempo.Tempo
	plan     schedule.Plan

	rate         int // commands a second
	commandBytes int // the most that one of the built-in service has, if they are large

	sessionTTL     time.Duration
	limits         raftonce.Limits
	snapshotAfter  int // entries, roughly
	trailing       int // entries that a node keeps behind a snapshot; 0 leaves it to a node from Start
	requestEntries int
	commitTimeout  time.Duration
	noPreVote      bool
	effectWorkers  int
	linked         bool // to a second cluster with these settings, and faults of its own
	rolls          bool // from the previous release to this one
}

// userService is what the settings depend on of the user's service.
type userService struct{ plain, durable bool }

func (cfg Config) examine(dir string) (userService, error) {
	if !cfg.hasService() {
		return userService{}, nil
	}
	service, err := cfg.open("n1", dir)
	_, plain := asGiven(service).(FSM)
	_, durable := service.(raftonce.Durable)
	return userService{plain, durable}, cmp.Or(err, wrap.Release(service))
}

// draw returns the settings of a seed. What the user has fixed is drawn all the same, so
// that the rest does not depend on it.
func draw(seed uint64, cfg Config, s Schedule, user userService) settings {
	r := rand.New(rand.NewPCG(seed, 2))
	// Most clusters live through a storm of short faults, which is cheap. Some faults do their
	// harm only when they last, and those runs are calmer, or they would take all the time.
	lasting := tempo.Pick(r, 0, 0, tempo.Between(r, time.Minute, 3*time.Minute))
	heartbeat := tempo.Pick(r, 100*time.Millisecond, 400*time.Millisecond, time.Second, 2*time.Second)
	if r.IntN(40) == 0 {
		lasting = tempo.Between(r, 5*time.Minute, 20*time.Minute)
	}
	heartbeat = max(heartbeat, lasting/300).Round(100 * time.Millisecond)

	beat, requestEntries := tempo.Between(r, heartbeat/5, heartbeat*3/2), tempo.Pick(r, 1, 2, 4, 32, 32, 64)
	// A follower gains on its leader only if it can take entries faster than the load makes them.
	slowest := min(heartbeat/50, beat*time.Duration(requestEntries)/100)

	d := settings{
		nodes: cmp.Or(cfg.Nodes, tempo.Pick(r, 1, 2, 3, 3, 3, 3, 3, 4, 5, 5)),
		kind:  tempo.Pick(r, rig.Started, rig.Started, rig.Started, rig.Started, rig.Attached, tempo.Pick(r, rig.Wrapped, rig.WrappedBatching)),
		hardware: rig.Hardware{
			Latency: tempo.Between(r, heartbeat/2000, slowest), WriteTime: tempo.Between(r, heartbeat/2000, slowest), Monotonic: r.IntN(2) == 0,
		},
		tempo:          tempo.Tempo{Heartbeat: heartbeat, Beat: beat, Patience: simulatedPatience},
		sessionTTL:     tempo.Between(r, 3*heartbeat, max(30*time.Second, 30*heartbeat)).Round(time.Millisecond),
		snapshotAfter:  tempo.Between(r, 8, 2000),
		requestEntries: requestEntries,
		commitTimeout:  heartbeat / time.Duration(tempo.Pick(r, 2, 4, 20)),
		noPreVote:      r.IntN(4) == 0 && lasting == 0, // without it, one deaf node deposes every leader
	}
	d.trailing = tempo.Between(r, 1, 2*d.snapshotAfter)
	d.plan = schedule.Draw(r, d.tempo, lasting)
	d.plan.Lulls = !d.noPreVote
	d.tempo.Session = tempo.Between(r, 4*heartbeat, 2*d.plan.Round)
	d.rate = max(int(time.Duration(tempo.Between(r, 2, 24))*time.Second/d.tempo.Beat), 1)
	d.limits = raftonce.Limits{
		WindowCommands: tempo.Pick(r, 0, 0, 1, 8, 64), WindowBytes: tempo.Pick(r, 0, 0, 4<<10), MaxSessions: tempo.Pick(r, 0, 0, 0, 16),
		MaxKeys: tempo.Pick(r, 0, 0, 0, 32), MaxBacklogBytes: tempo.Pick(r, 0, 0, 512),
		KeyRetention: d.plan.Round + 4*simulatedPatience, // the load repeats a key within its round
	}
	bulky := r.IntN(12) == 0 || (d.plan.LinksNarrow() && r.IntN(2) == 0)
	if size := tempo.Between(r, 16<<10, 512<<10); bulky && s.Command == nil {
		d.commandBytes, d.rate = size, max(int(3*time.Second/d.tempo.Beat), 1)
	}
	d.rate = cmp.Or(s.Rate, d.rate)
	if user.plain {
		d.kind = tempo.Pick(r, rig.Wrapped, rig.WrappedBatching)
	} else if cfg.hasService() {
		d.kind = rig.Started
	}
	d.hardware.Segments = r.IntN(5) > 0 && d.kind == rig.Started
	if r.IntN(2) == 0 && d.kind == rig.Started {
		d.trailing = 0
	}
	d.hardware.Database = r.IntN(5) < 2 && !cfg.hasService()
	d.hardware.NewRaft = (r.IntN(2) == 0 || d.hardware.Database || user.durable) && d.kind != rig.Started
	d.limits.MaxLaneBytes, d.limits.MaxTotalLaneBytes, d.effectWorkers = tempo.Pick(r, 0, 0, 2000), tempo.Pick(r, 0, 0, 0, 32<<10), tempo.Pick(r, 0, 1, 2)
	if len(cfg.Links) > 0 && !user.plain && d.kind != rig.Started {
		d.kind, d.hardware.NewRaft = rig.Attached, true
	}
	if (cfg.Previous != nil || cfg.Version > 0) && d.kind != rig.Started {
		d.hardware.NewRaft = true
	}
	canLink := d.kind == rig.Started || (d.kind == rig.Attached && d.hardware.NewRaft) // the others stay at format 1, or cannot emit
	if d.linked = canLink && (len(cfg.Links) > 0 || (r.IntN(3) == 0 && !cfg.hasService())); d.linked {
		d.plan.Duration, d.commandBytes = d.plan.Round, d.commandBytes/2 // so that a pair takes no more memory than one
	}
	builtInRolls := r.IntN(3) == 0 && !cfg.hasService() && (d.kind == rig.Started || d.hardware.NewRaft)
	if d.rolls = cfg.Previous != nil || builtInRolls; d.rolls {
		d.plan.Roll(r)
	}
	return d
}

// preset puts the settings into a node's configuration.
func (d settings) preset(c *raftonce.Config) {
	const entryBytes = 200
	c.SessionTTL, c.Limits, c.SnapshotBytes = d.sessionTTL, d.limits, d.snapshotAfter*(entryBytes+d.commandBytes/4)
	c.EffectWorkers = d.effectWorkers
	c.TuneRaft = func(c *raft.Config) {
		c.MaxAppendEntries, c.CommitTimeout, c.PreVoteDisabled = d.requestEntries, d.commitTimeout, d.noPreVote
		if d.plan.ClocksDiffer() { // there is only one clock, so its rate shows in the timeouts alone
			c.HeartbeatTimeout += rand.N(c.HeartbeatTimeout / 4)
			c.ElectionTimeout = c.HeartbeatTimeout
		}
		if d.kind != rig.Started {
			c.SnapshotInterval, c.SnapshotThreshold = c.HeartbeatTimeout, uint64(d.snapshotAfter)
		}
		c.TrailingLogs = cmp.Or(uint64(d.trailing), c.TrailingLogs)
	}
}

func (d settings) String() string {
	round := func(t time.Duration) time.Duration { return t.Round(10 * time.Microsecond) }
	return fmt.Sprintf("nodes: %d, %s; latency %v, writes %v, monotonic log %t, segments %t, database %t, NewRaft %t, linked %t\n"+
		"raft: heartbeat timeout %v, commit timeout %v, %d entries to a request, pre-vote %t, a snapshot after about %d entries, %d trailing\n"+
		"load: %d commands a second, large ones of %d bytes, session TTL %v, limits %+v\nfaults: %v",
		d.nodes, d.kind, round(d.hardware.Latency), round(d.hardware.WriteTime), d.hardware.Monotonic, d.hardware.Segments, d.hardware.Database, d.hardware.NewRaft, d.linked,
		d.tempo.Heartbeat, d.commitTimeout, d.requestEntries, !d.noPreVote, d.snapshotAfter, d.trailing,
		d.rate, d.commandBytes, d.sessionTTL, d.limits, d.plan)
}
