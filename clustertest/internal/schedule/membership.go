package schedule

import (
	"errors"
	"slices"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// roster is what is unsettled about the members. A disk is wiped, and the membership is
// changed, only while nothing is: a second lost disk could take a committed entry with it.
type roster struct {
	size     int      // of the cluster at the start
	joining  []string // were wiped or added, and have not been ready since
	changing []string // an operator is adding or removing them
}

// noteJoined forgets the joiners that are ready.
func (r *run) noteJoined() {
	r.roster.joining = slices.DeleteFunc(r.roster.joining, func(id string) bool { return r.Rig.Ready(id) == nil })
}

// whole reports whether every node is a voter, and none is taken out.
func (r *run) whole() bool {
	return len(r.roster.joining)+len(r.roster.changing) == 0 && !r.history.unsettled() && !r.outage() && r.Rig.Leading() != ""
}

// mayWipe is false unless the others are a quorum. A raft that is not ours would let the empty node vote.
func (r *run) mayWipe() bool { return r.whole() && len(r.Rig.IDs()) >= 3 && !r.attached() }

func (r *run) wipe(node string) (effect, error) {
	if !r.mayWipe() {
		return effect{}, errSkipped
	}
	r.roster.joining = []string{node}
	return down(r, node), r.Rig.Wipe(node)
}

// grow and shrink keep the cluster at its first size, or one above.
func (r *run) grow(string) (effect, error) {
	if !r.whole() || len(r.Rig.IDs()) > r.roster.size {
		return effect{}, errSkipped
	}
	id, err := r.Rig.Add()
	if err != nil || !r.attached() {
		r.roster.joining = []string{id}
		return effect{}, err
	}
	return r.change(addNode, id, func() error { return r.Sim.Admit(id) }, func() error { return nil })
}

func (r *run) shrink(node string) (effect, error) {
	if !r.whole() || len(r.Rig.IDs()) <= r.roster.size {
		return effect{}, errSkipped
	}
	return r.change(removeNode, node, func() error { return r.Rig.Expel(node) }, func() error { return r.discard(node) })
}

// discard follows a removal. An empty node on a raft that is not ours needs a new ID.
func (r *run) discard(id string) error {
	err := r.Rig.Discard(id)
	if r.attached() {
		r.Sim.Retire(id)
	}
	return err
}

func (r *run) change(name, id string, work, then func() error) (effect, error) {
	r.roster.changing = []string{id}
	return r.tasks.start(name, insist(r.faulting, work), func(err error) error {
		r.roster.changing = nil
		return errors.Join(err, then())
	})
}

func (r *run) snapshot(node string) (effect, error) {
	return r.tasks.start(snapshot, func() error { return r.Rig.Snapshot(node) }, func(err error) error {
		if r.watch != nil {
			r.watch.Cut()
		}
		return r.unlessRefused(err)
	})
}

// strandedFor bounds, in heartbeat timeouts, how long strand keeps a node away.
const strandedFor = 4 * outage

// strand takes a node out. Most often it returns just after the leader has cut its log.
func (r *run) strand(node string) (effect, error) {
	away, err := tempo.Pick(r.detail, kill, freeze, partition)(r, node)
	if err != nil {
		return effect{}, err
	}
	cut := time.Now().Add(heartbeats(r, 1, strandedFor-1))
	r.activate(active{effect: away, name: strand, node: node, heavy: true, until: cut.Add(heartbeats(r, 0.1, 1))})
	r.activate(active{until: cut, effect: effect{undo: func() (err error) {
		if leader := r.Rig.Leading(); leader != "" && r.detail.IntN(3) > 0 {
			_, err = r.snapshot(leader)
		}
		if errors.Is(err, errSkipped) {
			return nil
		}
		return err
	}}})
	return effect{}, nil
}

func (r *run) transfer(string) (effect, error) {
	leader := r.Rig.Leading()
	others := slices.DeleteFunc(r.awake(), func(node string) bool { return node == leader || !r.Rig.Connected(leader, node) })
	if leader == "" || len(others) == 0 {
		return effect{}, errSkipped
	}
	to := tempo.Pick(r.detail, others...)
	return r.tasks.start(transfer, func() error { return r.Rig.Transfer(to) }, r.unlessRefused)
}

// copyDirectory waits for a calm: a copy that starts while the member is cut off is rightly taken for it.
func (r *run) copyDirectory(node string) (effect, error) {
	unready := func(id string) bool { return r.Rig.Ready(id) != nil }
	if r.attached() || r.Sim.HasRealFiles() || !r.whole() || len(r.active) > 0 || !r.tasks.idle() || slices.ContainsFunc(r.Rig.IDs(), unready) {
		return effect{}, errSkipped
	}
	return effect{}, r.Sim.RunCopy(node, r.Rig.Tempo.Heartbeats(20))
}
