// Package failover replaces a leader that has crashed, without waiting for a timeout; and one
// that has fallen silent, after one timeout where raft takes up to three.
//
// A crash shows: the leader's connections break, and new ones fail. Silence shows when nothing has
// come for a timeout, and a new connection gets no answer either. A follower that sees one of these freezes
// its log position for that term, and asks the other voters for theirs. If a quorum has seen the same, the
// one with the best log stands for election. A follower that alone cannot reach the leader finds
// no quorum, and so deposes nobody.
//
// Only speed depends on this package. The election itself is raft's.
package failover

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/raftapi"
)

const (
	// settle is how long a voter that is asked waits to see the crash itself.
	settle = 100 * time.Millisecond
	// The rest get this share of the heartbeat timeout to answer, once a quorum
	// has. Without their positions, two nodes could each think themselves the best.
	graceShare = 10
	// A probe gets this share of the heartbeat timeout.
	probeShare = 4
	// failedProbes in a row prove a crash; one may be a stray reset.
	failedProbes = 2
)

// Peers is how the watcher reaches other members.
type Peers interface {
	// Probe asks a member for its term, and whether it leads.
	Probe(ctx context.Context, member raft.Server) (term uint64, leads bool, err error)
	// Canvass calls Witness on a member.
	Canvass(ctx context.Context, member raft.Server, term uint64, own raftapi.Position) (*raftapi.Position, error)
	// Stand starts an election on this node, to end a term.
	Stand(term uint64)
	// Heard returns the latest term, and if its leader has called, who that is and when it last did.
	Heard() (term uint64, leader raft.ServerID, at time.Time)
}

// Watcher is one node's part. It is safe for concurrent use.
type Watcher struct {
	self  raft.ServerID
	raft  *raft.Raft
	peers Peers
	log   *slog.Logger
	alarm queue.Bell
	stood uint64 // the last term that this node stood to end; belongs to Run

	looking chan struct{} // holds a token while the leader is probed, which guards seen
	seen    sighting

	mu      sync.Mutex
	streams map[raft.ServerID]int // raft's connections from each member
	broken  chan struct{}         // closed and replaced when a count reaches 0
}

// sighting is a leader that this node has found gone.
type sighting struct {
	term     uint64
	leader   raft.ServerID
	position raftapi.Position
	at       time.Time
}

// New returns a watcher. Run it.
func New(self raft.ServerID, r *raft.Raft, peers Peers, log *slog.Logger) *Watcher {
	return &Watcher{
		self: self, raft: r, peers: peers, log: log,
		alarm: queue.NewBell(), looking: make(chan struct{}, 1), streams: map[raft.ServerID]int{}, broken: make(chan struct{}),
	}
}

// Track notes a raft connection from a member. Call ended when raft has finished
// with it, and so has stored all that came on it.
func (w *Watcher) Track(from raft.ServerID) (ended func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.streams[from]++
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.streams[from]--; w.streams[from] > 0 {
			return
		}
		delete(w.streams, from)
		close(w.broken)
		w.broken = make(chan struct{})
		if _, leader := w.raft.LeaderWithID(); leader == from {
			w.alarm.Ring()
		}
	}
}

func (w *Watcher) timeout() time.Duration { return w.raft.ReloadableConfig().HeartbeatTimeout }

// untilProbe is the time until the leader has been silent for so long that a probe which
// fails will end just with the timeout.
func (w *Watcher) untilProbe() time.Duration {
	_, _, at := w.peers.Heard()
	timeout := w.timeout()
	return timeout - timeout/probeShare - time.Since(at)
}

// Run answers alarms and silences until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		wait := w.untilProbe()
		if wait <= 0 {
			wait = w.timeout() / 2 // there is no leader, or this silence has been considered
		}
		timer.Reset(min(wait, time.Second)) // the timeout can change
		select {
		case <-w.alarm:
		case <-timer.C:
			if w.untilProbe() > 0 {
				continue
			}
		case <-ctx.Done():
			return
		}
		// After a heartbeat timeout, raft acts by itself.
		ctx, cancel := context.WithTimeout(ctx, w.timeout())
		w.consider(ctx, w.raft.CurrentTerm())
		cancel()
	}
}

// Witness returns this node's position, if it too finds that term's leader gone.
func (w *Watcher) Witness(ctx context.Context, term uint64, asker raft.ServerID, theirs raftapi.Position) *raftapi.Position {
	s := w.look(ctx, term)
	if s == nil {
		return nil
	}
	// The asker will leave it to this node, which may have asked too early, and
	// found no quorum.
	if (testimony{w.self, &s.position}).beats(testimony{asker, &theirs}) {
		w.alarm.Ring()
	}
	return &s.position
}

func (w *Watcher) look(ctx context.Context, term uint64) *sighting {
	select {
	case w.looking <- struct{}{}:
		defer func() { <-w.looking }()
	case <-ctx.Done():
		return nil
	}
	moved := w.raft.CurrentTerm() != term
	// A position stays frozen after the term has moved on. If the node that stands
	// stopped giving it out, the next best would stand too, and split the vote.
	if s := w.seen; s.term == term && term != 0 && (moved || w.raft.LastContact().Before(s.at)) {
		return &s
	}
	// Raft forgets its leader at its own timeout.
	heardIn, id, _ := w.peers.Heard()
	leader, known := w.voters()[id]
	if moved || heardIn != term || !known || id == w.self || !w.awaitBreak(ctx, id) || !w.isGone(ctx, leader, term) {
		return nil
	}
	w.seen = sighting{term: term, leader: id, position: raftapi.LastPosition(w.raft), at: time.Now()}
	s := w.seen
	return &s
}

// awaitBreak reports whether the leader's connections have broken, or have been silent for long.
func (w *Watcher) awaitBreak(ctx context.Context, leader raft.ServerID) bool {
	for timeout := time.After(settle); ; {
		w.mu.Lock()
		open, broken := w.streams[leader], w.broken
		w.mu.Unlock()
		if open == 0 || w.untilProbe() <= 0 {
			return true
		}
		select {
		case <-broken:
		case <-timeout:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// isGone takes any prompt failure as a refusal, since a proxy in front of a dead
// process accepts and then hangs up. Between Windows hosts a refusal takes two seconds, so
// silence counts too, unless the leader has connected again meanwhile.
func (w *Watcher) isGone(ctx context.Context, leader raft.Server, term uint64) bool {
	probing, cancel := context.WithTimeout(ctx, w.timeout()/probeShare)
	defer cancel()
	for range failedProbes {
		if theirs, leads, err := w.peers.Probe(probing, leader); err == nil {
			return !leads && theirs <= term // it has restarted already
		}
	}
	w.mu.Lock()
	open := w.streams[leader.ID]
	w.mu.Unlock()
	if open == 0 {
		return ctx.Err() == nil
	}
	// Its connections stand, so it gets the whole timeout even if the probes were refused at once.
	if w.untilProbe() > 0 {
		return false
	}
	_, _, heard := w.peers.Heard()
	select {
	case <-time.After(time.Until(heard.Add(w.timeout()))):
		_, _, latest := w.peers.Heard()
		return latest.Equal(heard)
	case <-ctx.Done():
		return false
	}
}

func (w *Watcher) voters() map[raft.ServerID]raft.Server {
	voters := map[raft.ServerID]raft.Server{}
	for _, member := range w.raft.GetConfiguration().Configuration().Servers {
		if member.Suffrage == raft.Voter {
			voters[member.ID] = member
		}
	}
	return voters
}

// testimony is a voter's answer. A nil position means that it has not found the leader gone.
type testimony struct {
	from     raft.ServerID
	position *raftapi.Position
}

func (t testimony) beats(other testimony) bool {
	return cmp.Or(t.position.Compare(*other.position), cmp.Compare(other.from, t.from)) > 0
}

// consider stands for election if a quorum finds the leader gone, and none of
// them has a better log.
func (w *Watcher) consider(ctx context.Context, term uint64) {
	voters := w.voters()
	// Raft raises its term some time after Stand, and a second would depose the winner.
	if _, votes := voters[w.self]; !votes || term == w.stood {
		return
	}
	seen := w.look(ctx, term)
	if seen == nil {
		return
	}
	quorum := len(voters)/2 + 1
	delete(voters, w.self)
	delete(voters, seen.leader)

	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan testimony, len(voters))
	for id, voter := range voters {
		asking.Go(func() {
			theirs, _ := w.peers.Canvass(ctx, voter, term, seen.position) // one that cannot be asked has seen nothing
			answers <- testimony{id, theirs}
		})
	}

	own, witnesses := testimony{w.self, &seen.position}, 1
	for range voters {
		answer := <-answers
		if answer.position == nil {
			continue
		}
		if answer.beats(own) {
			return
		}
		if witnesses++; witnesses == quorum {
			defer time.AfterFunc(w.timeout()/graceShare, cancel).Stop()
		}
	}
	if witnesses >= quorum && w.raft.CurrentTerm() == term && w.raft.LastContact().Before(seen.at) {
		w.log.Info("the leader is gone; standing for election", "leader", string(seen.leader), "term", term)
		w.stood = term
		w.peers.Stand(term)
	}
}
