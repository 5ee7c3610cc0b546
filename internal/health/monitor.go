// Package health measures whether a node keeps up with its cluster, and whether its
// disk, its service and its commits are moving. It touches no disk and waits for no
// service, so it answers while they hang.
package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/queue"
)

const (
	// MaxLag is how many entries a node may be behind, and still count as caught up.
	MaxLag = 256
	// MinStallHeartbeats is the least stall timeout, in heartbeat timeouts.
	MinStallHeartbeats = 5
)

// Machine is the state machine, as far as its health goes.
type Machine interface {
	Pulses() (applying, reading *Pulse)
	// Done is the index of the last entry that it has finished.
	Done() uint64
	IsRestoring() bool
}

// Config is what a Monitor watches.
type Config struct {
	Raft    *raft.Raft
	Machine Machine
	MaxLag  uint64
	// Writing is the disk's pulse, and Sending beats as entries get through to
	// followers. Either may be nil on a raft that is not ours.
	Writing, Sending *Pulse
	// Appending stands in for Writing on such a raft, whose log does not grow while its disk hangs.
	Appending *Pulse
	// AwaitsRestore, if not nil, reports whether a leader's Restore has yet to commit. That takes as long as
	// the followers' own, and is no stall.
	AwaitsRestore func() bool
	// StallTimeout is the user's, or 0.
	StallTimeout time.Duration
	// CommitTimeout is raft's, if it is known: an idle leader speaks that often, or half as.
	CommitTimeout time.Duration
}

// Monitor is safe for concurrent use.
type Monitor struct {
	cfg Config

	mu      sync.Mutex
	gauges  [len(causesFirst)]gauge
	pace    pace
	contact contact
	rest    rest
}

// rest is a time in which the machine has had nothing to do.
type rest struct {
	applying reading
	looks    int
	queued   uint64 // raft's applied index when it began
	through  uint64 // the machine is done with these entries, for as long as the rest lasts
}

// New returns a monitor. Run it.
func New(cfg Config) *Monitor {
	cfg.Writing, cfg.Sending = cmp.Or(cfg.Writing, new(Pulse)), cmp.Or(cfg.Sending, new(Pulse))
	return &Monitor{cfg: cfg}
}

func (m *Monitor) heartbeat() time.Duration { return m.cfg.Raft.ReloadableConfig().HeartbeatTimeout }

// Interval is the time between looks.
func (m *Monitor) Interval() time.Duration {
	return min(max(m.heartbeat()/10, 5*time.Millisecond), 50*time.Millisecond)
}

// Run looks at the node until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	for {
		interval := m.Interval()
		select {
		case <-queue.Tick(interval):
			m.look(interval)
		case <-ctx.Done():
			return
		}
	}
}

func (m *Monitor) look(interval time.Duration) {
	r := m.cfg.Raft
	queued, commit := r.AppliedIndex(), r.CommitIndex()
	applying, held := m.cfg.Machine.Pulses()
	unstored := m.cfg.Appending != nil && m.cfg.Appending.read().active && m.Reached() >= commit
	excused := m.cfg.AwaitsRestore != nil && m.cfg.AwaitsRestore()
	committing := reading{
		active: r.State() == raft.Leader && (r.LastIndex() > commit || unstored) && !excused,
		beats:  commit + m.cfg.Sending.read().beats,
	}
	applied, read, limit := applying.read(), held.read(), m.stuckAfter()

	m.mu.Lock()
	defer m.mu.Unlock()
	blocked := applied.active || m.cfg.Machine.IsRestoring() || (read.active && read == m.gauge(Reading).last)
	m.rest.look(applied, blocked, queued)
	m.gauge(Writing).look(m.cfg.Writing.read(), interval)
	m.gauge(Applying).look(applied, interval)
	m.gauge(Reading).look(read, interval)
	m.gauge(Committing).look(committing, interval)
	// A node that is stuck hears no news, and may have been deposed. Untimed, it has to prove itself afterwards.
	if m.longer(limit) == nil {
		_ = m.keepsUp() // which times what it has seen
	}
}

// look finds out that the machine is done with entries which it is never shown, such
// as no-ops: two looks after raft had queued them, it still has nothing to do.
func (r *rest) look(applying reading, blocked bool, queued uint64) {
	if blocked || applying != r.applying {
		*r = rest{applying: applying, queued: queued}
	} else if r.looks++; r.looks == 2 {
		*r = rest{applying: applying, queued: queued, through: r.queued}
	}
}

func (m *Monitor) gauge(work Work) *gauge { return &m.gauges[slices.Index(causesFirst[:], work)] }

// Reached is the last entry that this node is done with. Raft's AppliedIndex counts
// thousands that are only queued for the machine.
func (m *Monitor) Reached() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reached()
}

func (m *Monitor) reached() uint64 {
	done := m.cfg.Machine.Done()
	if applying, _ := m.cfg.Machine.Pulses(); applying.read() == m.rest.applying {
		done = max(done, m.rest.through)
	}
	return min(done, m.cfg.Raft.AppliedIndex())
}

// Stalls returns the node's stalls, in a map of its own.
func (m *Monitor) Stalls() Stalls {
	m.mu.Lock()
	defer m.mu.Unlock()
	stalls := Stalls{}
	for i, work := range causesFirst {
		if stall := m.gauges[i].stall(); stall != (Stall{}) {
			stalls[work] = stall
		}
	}
	return stalls
}

// Patience is how long a leader may be stuck. It leaves two heartbeat timeouts of
// the stall timeout for finding and electing another.
func (m *Monitor) Patience() time.Duration {
	heartbeat := m.heartbeat()
	return max(m.cfg.StallTimeout, MinStallHeartbeats*heartbeat) - 2*heartbeat
}

// Longer returns work that has stalled for as long as limit, or nil.
func (m *Monitor) Longer(limit time.Duration) *StuckError {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.longer(limit)
}

func (m *Monitor) longer(limit time.Duration) *StuckError {
	for i, work := range causesFirst {
		if stalled := m.gauges[i].now; stalled >= limit {
			return &StuckError{work, stalled}
		}
	}
	return nil
}

// Stuck returns an error if some work has stalled for too long for the node to be ready.
func (m *Monitor) Stuck() error {
	if stuck := m.Longer(m.stuckAfter()); stuck != nil {
		return stuck
	}
	return nil
}

func (m *Monitor) stuckAfter() time.Duration { return min(max(m.Patience(), time.Second), maxDelay) }

// Refuted reports whether the node's state is from a Restore that never committed.
func (m *Monitor) Refuted() bool {
	_, _, refuted := knownCommitOf(m.cfg.Raft)
	return refuted
}

// Behind returns an error unless the node knows that it keeps up with the log.
func (m *Monitor) Behind() error {
	if m.cfg.Machine.IsRestoring() {
		return errors.New("it is catching up, and restores a snapshot")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.keepsUp()
}

func (m *Monitor) keepsUp() error {
	r, now, reached := m.cfg.Raft, time.Now(), m.reached()
	if r.State() == raft.Leader {
		m.pace.trust(now)
		if last := r.LastIndex(); !m.pace.keepsUp(reached, last, now) {
			return fmt.Errorf("it leads, but has taken over %v to commit and apply an entry, and has applied entry %d of %d", maxDelay, reached, last)
		}
		return nil
	}
	committed, heard, refuted := knownCommitOf(r)
	inTouch := m.contact.holds(heard, now, max(maxDelay, 3*m.cfg.CommitTimeout))
	keepsUp := m.pace.keepsUp(reached, committed, now)
	if !inTouch {
		m.pace.lose()
	}
	switch {
	case refuted:
		return errors.New("its snapshot does not fit the leader's log, as after a Restore that never committed; " +
			"if that lasts under another leader too, remove this node, and add one with empty stores and a new ID")
	case committed == 0:
		return errors.New("it is catching up, and has yet to hear how far the log is committed")
	case !keepsUp || reached+m.cfg.MaxLag < committed:
		return fmt.Errorf("it is catching up, and has applied entry %d of %d", reached, committed)
	case !inTouch:
		return fmt.Errorf("it may be catching up: it has applied entry %d, and has not heard lately how far the log is committed", reached)
	}
	return nil
}
