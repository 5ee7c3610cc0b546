package test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// With raft's own RecoverCluster, every survivor is recovered. Here one is a deposed leader with a longer log
// that never committed, so the two would have different states for good.
func TestRecoverClusterTakesOneSurvivorAndTheOthersJoinIt(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		all := []*adopter{newAdopter("a"), newAdopter("b"), newAdopter("c")}
		link := func(a *adopter) *raft.InmemTransport { return a.trans.(*raft.InmemTransport) }
		relink(all...)
		old, others := all[0].lead(t, new(ownFSM)), []*raftonce.Node{all[1].start(t, new(ownFSM)), all[2].start(t, new(ownFSM))}
		must(t, errors.Join(old.Raft().AddVoter("b", "b", 0, 0).Error(), old.Raft().AddVoter("c", "c", 0, 0).Error(), old.Enable(bounded(t))))
		elapse(time.Second)
		link(all[0]).DisconnectAll()
		link(all[1]).Disconnect("a")
		link(all[2]).Disconnect("a")
		for _, cmd := range numbered("never", 10) {
			old.Propose("", []byte(cmd), 0)
		}
		at := leaderAmong(t, others...)
		must(t, others[at].Propose("k", []byte("acked"), 0).Error())
		must(t, errors.Join(old.Close(), others[0].Close(), others[1].Close()))

		best, wiped := all[1+at], newAdopter("a")
		relink(best, wiped)
		recoverAs := func(ids ...string) error {
			return raftonce.RecoverCluster(best.config(), new(ownFSM), best.logs, best.stable, best.snaps, best.trans, voting(ids...), best.cfg)
		}
		wantMention(t, recoverAs("a", best.id), "alone", "empty stores")
		wantMention(t, recoverAs("a"), "alone")
		must(t, recoverAs(best.id))

		states := []*ownFSM{new(ownFSM), new(ownFSM)}
		leader := best.start(t, states[0])
		wiped.start(t, states[1])
		leaderAmong(t, leader)
		must(t, leader.Raft().AddVoter("a", "a", 0, 0).Error())
		for _, cmd := range [][2]string{{"k", "acked"}, {"next", "after"}} {
			must(t, leader.Propose(cmd[0], []byte(cmd[1]), 0).Error())
		}
		elapse(time.Minute)
		for _, state := range states {
			if got := state.all(); !slices.Equal(got, []string{"acked", "after"}) {
				t.Errorf("a replica has %q", got)
			}
		}
	})
}
