// Package watch checks, while faults are in force, that a simulated cluster does what
// they leave it able to do, and that its nodes tell the truth about themselves.
package watch

import (
	"cmp"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/rig"
)

// Harm is what a fault does to a host.
type Harm int

const (
	// Out is a host that may do nothing at all. The others must go on without it.
	Out Harm = iota
	// Slow is a node whose own work is slow. If it leads, it need not give way.
	Slow
	// Narrow is a node whose links carry only Rate. It need not give way either.
	Narrow
	// Flaky is a node whose connections may fall silent at any time. Nor need this one.
	Flaky
)

// Trouble is a fault in force on one host, which is a node or a client.
type Trouble struct {
	Host string
	Harm Harm
	Rate int // bytes a second, for Narrow
}

// Config is what a Watch needs.
type Config struct {
	Sim *rig.Simulation
	// Answered returns when the log last answered each client.
	Answered func() map[string]time.Time
}

// Watch is used by one goroutine.
type Watch struct {
	liveness  *liveness
	readiness *readiness
	bounds    *bounds
	calls     *calls
	sim       *rig.Simulation
}

// New starts to watch raft's calls.
func New(cfg Config) *Watch {
	return &Watch{liveness: newLiveness(cfg), readiness: new(readiness), bounds: new(bounds), calls: watchCalls(cfg.Sim), sim: cfg.Sim}
}

// Begin starts a round. Between rounds nobody submits, and nobody looks.
func (w *Watch) Begin() {
	w.liveness.excuseAll()
	w.calls.excuseAll()
	*w.readiness = readiness{}
}

// Rewound says that an operator may take the state back, in this round. From then on, an
// index says nothing of how far a node has come.
func (w *Watch) Rewound() { w.readiness.rewound = true }

// Cut says that the kit has made a node drop its log, whoever may need it.
func (w *Watch) Cut() { w.calls.excuseAll() }

// Awaits reports whether, as of the last look, the cluster has yet to show what it can do
// since the given time.
func (w *Watch) Awaits(since time.Time) bool { return w.liveness.awaits(since) }

// Look returns a violation, or nil. Call it after each change of the troubles, and at
// least once in a heartbeat timeout.
func (w *Watch) Look(troubles []Trouble) error {
	nodes := map[string]rig.Vitals{}
	for _, id := range w.sim.IDs() {
		if vitals, awake := w.sim.Vitals(id); awake {
			nodes[id] = vitals
		} else {
			troubles = append(troubles, Trouble{Host: id})
		}
	}
	return w.judge(troubles, nodes)
}

func (w *Watch) judge(troubles []Trouble, nodes map[string]rig.Vitals) error {
	return cmp.Or(w.calls.look(troubles), w.readiness.look(w.sim, nodes, w.sim.Journal.LatestLeader()), w.bounds.look(nodes), w.liveness.look(troubles, nodes))
}
