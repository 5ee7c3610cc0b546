package schedule

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/load"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
)

// history is what operators have done to the past of one round. They go back no further
// than its start, since the checks have dropped what came before.
type history struct {
	began     time.Time
	lost      []load.Span // in which commands may have been undone
	inexact   bool        // as in Losses
	restoring bool        // an operator is about to go back
	rewound   bool        // raft's Restore has been called
	// doubtful means that raft's Restore has failed, or has not returned. It may yet commit,
	// and if it does not, the nodes that have its state must be given up.
	doubtful bool
	refuted  []string // those that have stopped for that
}

// Losses is how a cluster has gone back.
type Losses struct {
	Count int
	// Inexact is set if that was not always by a backup. A recovery may keep entries that never
	// committed, and the leader that called raft's Restore may fail before it has told the log.
	Inexact bool
}

func (h *history) unsettled() bool { return h.restoring || h.doubtful }

// maxRefoundings keeps a round within the earlier clusters that a restored one remembers. A client
// that was cut off for longer would rightly wait for the one address at which no node runs.
const maxRefoundings = 16

func (r *run) mayRefound() bool { return !r.attached() && len(r.history.lost) < maxRefoundings }

// restoreBackup takes a backup, and a little later founds a new cluster on it.
func (r *run) restoreBackup(node string) (effect, error) {
	if !r.mayRefound() || !r.whole() {
		return effect{}, errSkipped
	}
	var backup []byte
	from, delay := time.Now(), heartbeats(r, 0.1, 5)
	r.history.restoring = true
	return r.tasks.start(restore, func() (err error) {
		if backup, err = r.Sim.Backup(); err == nil {
			time.Sleep(delay)
		}
		return err
	}, func(err error) error {
		if r.history.restoring = false; err != nil {
			return r.unlessRefused(err)
		}
		return r.refound(node, backup, from)
	})
}

// recover founds a new cluster on whatever one node has.
func (r *run) recover(node string) (effect, error) {
	if !r.mayRefound() || len(r.roster.joining)+len(r.roster.changing) > 0 || r.history.unsettled() {
		return effect{}, errSkipped
	}
	r.history.inexact = true
	return effect{}, r.refound(node, nil, r.history.began)
}

func (r *run) refound(founder string, backup []byte, from time.Time) error {
	r.watch.Rewound()
	if err := r.Sim.Refound(founder, backup); err != nil {
		return err
	}
	r.history.lost = append(r.history.lost, load.Span{From: from, To: time.Now()})
	r.roster.joining = r.Rig.IDs()
	return startAll(r, r.Rig.IDs())
}

// rewind copies the leader's state, and a little later has raft restore it in place.
func (r *run) rewind(string) (effect, error) {
	if !r.whole() {
		return effect{}, errSkipped
	}
	var tried bool
	from, delay := time.Now(), heartbeats(r, 0.1, 5)
	r.history.doubtful = true
	r.watch.Rewound()
	return r.tasks.start(raftRestore, func() error {
		dump, err := r.Sim.Dump()
		if err == nil {
			time.Sleep(delay)
			tried, err = r.Sim.Rewind(dump)
		}
		return err
	}, func(err error) error {
		if r.history.doubtful = tried && err != nil; !tried {
			return r.unlessRefused(err)
		}
		lost := load.Span{From: from, To: time.Now()}
		if err != nil {
			r.Rig.Log.Printf("raft's Restore failed: %q", err)
			lost.To = lost.To.Add(rig.Forever)
		}
		r.history.lost, r.history.rewound, r.history.inexact = append(r.history.lost, lost), true, true
		return nil
	})
}

// settleRewind leaves nothing of raft's Restore to a later round. It does what the docs tell an
// operator to do with a node whose state is from one that never committed.
func (r *run) settleRewind() error {
	if !r.history.rewound {
		return nil
	}
	committed, err := r.Sim.Committed()
	for _, id := range r.Rig.IDs() {
		refuted := slices.Contains(r.history.refuted, id)
		if err == nil && !refuted {
			err = r.Rig.Poll(func() error {
				unready := r.Rig.Ready(id)
				if refuted = r.history.doubtful && rig.Refuted(unready); refuted {
					return nil
				}
				if vitals, _ := r.Sim.Vitals(id); vitals.Applied < committed {
					return errors.Join(fmt.Errorf("%s is at entry %d of %d, after a Restore", id, vitals.Applied, committed), unready)
				}
				return nil
			})
		}
		if err == nil && refuted {
			err = r.replace(id)
		}
	}
	if err != nil {
		return err
	}
	return r.Sim.TellOfRewind()
}

func (r *run) replace(id string) error {
	if !r.attached() {
		return errors.Join(r.Rig.Wipe(id), r.Rig.Start(id), r.Rig.AwaitReady(id))
	}
	err := r.Rig.Expel(id)
	if err == nil {
		err = r.discard(id)
	}
	if err == nil {
		id, err = r.Rig.Add()
	}
	if err == nil {
		err = r.Sim.Admit(id)
	}
	return err
}

// mend replaces a sound follower's state, which must change nothing.
func (r *run) mend(node string) (effect, error) {
	if r.attached() || node == r.Rig.Leading() {
		return effect{}, errSkipped
	}
	return r.tasks.start(mend, func() error { return r.Sim.MendNode(node) }, func(err error) error {
		r.watch.Cut()
		return r.unlessRefused(err)
	})
}
