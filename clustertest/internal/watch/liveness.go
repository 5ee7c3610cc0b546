package watch

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/rig"
)

const (
	// A cluster gets this long, and so many heartbeat timeouts, to get over a fault. A call
	// on a connection that has fallen silent takes 10 seconds to fail, and the next may too.
	recovery           = 30 * time.Second
	recoveryHeartbeats = 20
	// stragglerHeartbeats is how long a lull waits for a node that is slow.
	stragglerHeartbeats = 150
	// largestPart is the most that a follower gets before it stores any of it, but for a snapshot.
	largestPart = 3 << 19
)

// liveness has, for each duty, the last time at which it was done or excused.
type liveness struct {
	Config
	bound time.Duration

	began    time.Time
	troubles []Trouble // at the last look
	looked   time.Time
	troubled map[string]time.Time // by host
	member   map[string]time.Time // a node that has been removed counts towards the size of a quorum for a while
	slowed   time.Time            // when a node that was slow last led
	hindered time.Time            // when a node with any trouble last led
	drained  time.Time            // when a full backlog last got shorter: the user's handler may be slow
	effects  uint64               // done by then
	ready    map[string]time.Time
	gained   map[string]gain
	moved    map[string]movement
}

// gain is when a node that is not ready last came nearer to its leader than it had been. After a
// long absence, and with few entries to a request, it rightly takes minutes.
type gain struct {
	at  time.Time
	lag uint64
}

// movement is when a node on a narrow link last stored anything, or was excused.
type movement struct {
	at           time.Time
	life         string
	stored, term uint64
}

func newLiveness(cfg Config) *liveness {
	return &liveness{
		Config: cfg, bound: recovery + cfg.Sim.Tempo.Heartbeats(recoveryHeartbeats),
		troubled: map[string]time.Time{}, member: map[string]time.Time{}, ready: map[string]time.Time{}, moved: map[string]movement{},
		gained: map[string]gain{},
	}
}

func (l *liveness) excuseAll() {
	l.began = time.Now()
	clear(l.moved)
}

// lasted reports whether all of these times are longer ago than the bound.
func (l *liveness) lasted(times ...time.Time) bool {
	return time.Since(slices.MaxFunc(append(times, l.began), time.Time.Compare)) > l.bound
}

func (l *liveness) look(troubles []Trouble, nodes map[string]rig.Vitals) error {
	now, leader := time.Now(), latestLeader(nodes)
	l.troubles, l.looked = troubles, now
	for _, t := range troubles {
		l.troubled[t.Host] = now
		if nodes[t.Host].Leads && t.Harm != Out {
			l.slowed = now
		}
		if t.Host == leader {
			l.hindered = now
		}
	}
	if node := nodes[leader]; node.Congested && node.EffectsDone != l.effects {
		l.drained, l.effects = now, node.EffectsDone
	}
	for id, node := range nodes {
		if node.Ready {
			l.ready[id] = now
		}
		lag := nodes[leader].Committed - min(node.Applied, nodes[leader].Committed)
		if best, known := l.gained[id]; node.Ready || leader == "" || l.troubled[id].Equal(now) {
			delete(l.gained, id)
		} else if !known {
			l.gained[id] = gain{lag: lag}
		} else if lag < best.lag {
			l.gained[id] = gain{now, lag}
		}
		if err := l.checkMoves(id, leader, troubles, nodes); err != nil {
			return err
		}
	}
	ids := l.Sim.IDs()
	sound := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !l.lasted(l.troubled[id]) })
	for _, id := range ids {
		l.member[id] = now
	}
	maps.DeleteFunc(l.member, func(_ string, seen time.Time) bool { return l.lasted(seen) })
	if len(sound) <= len(l.member)/2 || !l.lasted(l.slowed) {
		return nil
	}
	for host, answered := range l.Answered() {
		if l.lasted(answered, l.troubled[host], l.drained) {
			return fmt.Errorf("client %s has had no answer for %v, and all that time %v were a sound quorum", host, l.bound, sound)
		}
	}
	for _, id := range sound {
		if l.lasted(l.ready[id], l.gained[id].at, l.hindered) {
			return fmt.Errorf("a node of a sound quorum has not caught up in %v: %w", l.bound, l.Sim.Ready(id))
		}
	}
	return nil
}

// awaits reports whether a sound quorum still owes a client an answer, or a node its readiness.
// A node that is merely slow owes nothing, but gets a while to show what becomes of it.
func (l *liveness) awaits(since time.Time) bool {
	troubled := func(host string) bool { return l.troubled[host].Equal(l.looked) }
	ids := l.Sim.IDs()
	sound := slices.DeleteFunc(slices.Clone(ids), troubled)
	if len(sound) <= len(ids)/2 || l.slowed.Equal(l.looked) {
		return false
	}
	for host, answered := range l.Answered() {
		if answered.Before(since) && !troubled(host) {
			return true
		}
	}
	patience := since.Add(l.Sim.Tempo.Heartbeats(stragglerHeartbeats))
	return slices.ContainsFunc(ids, func(id string) bool {
		gone := slices.ContainsFunc(l.troubles, func(t Trouble) bool { return t.Host == id && (t.Harm == Out || t.Harm == Flaky) })
		owes := !troubled(id) && !l.hindered.Equal(l.looked)
		// One on a narrow link must be seen to move once more, however long that takes.
		moved, awake := l.moved[id]
		return l.ready[id].Before(since) && !gone && (owes || (awake && moved.at.Before(patience)))
	})
}

// latestLeader returns the node that leads the latest term, of those that believe they lead, or "".
func latestLeader(nodes map[string]rig.Vitals) (leader string) {
	for id, node := range nodes {
		if node.Leads && node.Term > nodes[leader].Term {
			leader = id
		}
	}
	return leader
}

// checkMoves is for a follower whose only trouble is a narrow link to a sound leader. It
// may fall behind, but it must keep storing.
func (l *liveness) checkMoves(id, leaderID string, troubles []Trouble, nodes map[string]rig.Vitals) error {
	node, leader, last := nodes[id], nodes[leaderID], l.moved[id]
	rate, excused := 0, false
	for _, t := range troubles {
		if t.Host == id && t.Harm == Narrow {
			rate = t.Rate
		} else if t.Host == id || t.Host == leaderID {
			excused = true
		}
	}
	current := movement{last.at, node.Life, node.Stored, leader.Term}
	// A raft that is not ours gives a request one deadline, however narrow the link.
	if excused || rate == 0 || l.Sim.Kind != rig.Started || node.Stored >= leader.Stored || current != last {
		current.at = time.Now()
		l.moved[id] = current
		return nil
	}
	allowed := l.bound + 2*time.Second*time.Duration(max(largestPart, leader.SnapshotBytes))/time.Duration(rate)
	if time.Since(last.at) > allowed {
		return fmt.Errorf("%s has stayed at entry %d of %d for %v, on a link of %d KiB a second", id, node.Stored, leader.Stored, allowed.Round(time.Second), rate>>10)
	}
	return nil
}
