package test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce"
)

// slowMachineStory is how a leader's sync hangs while one follower's service is minutes behind. That
// follower answers late, so its last request tends to carry the most entries, and it has the longest log.
type slowMachineStory struct {
	newcomers []string
	hang      time.Duration
	burst     bool // what it has yet to apply is in few entries
	restart   bool // during the hang
}

func (s slowMachineStory) wantAck(t *testing.T, b *bubble, disks map[string]*cachedDisk, phase time.Duration) {
	for _, id := range s.newcomers {
		b.join(id)
	}
	time.Sleep(3 * time.Second) // by when their logs have moved
	leader, slow, _ := b.roles()
	client, busy := b.dial(), b.dial()
	defer func() { _, _ = client.Close(), busy.Close() }()
	disks[slow.id].syncs.set(100 * time.Millisecond)
	const apply = 200 * time.Millisecond
	slow.service.applies.set(apply)
	if s.burst {
		for range 599 {
			accept(t, busy, "burst")
		}
		wantReply(t, accept(t, busy, "burst"), "600")
	} else {
		phase += 8 * time.Second
	}
	stop := keepBusy(t, busy, 10*time.Millisecond)
	time.Sleep(phase)

	disks[leader.id].syncs.set(forever)
	defer time.AfterFunc(s.hang, func() { disks[leader.id].syncs.set(0) }).Stop()
	pending := accept(t, client, "x")
	time.Sleep(time.Second)
	if stop(); s.restart {
		slow.service.applies.set(0)
		must(t, slow.Close())
		b.start(slow)
		slow.service.applies.set(apply)
	}
	b.within(10*heartbeatTimeout, "the ack", func() bool { return isClosed(pending.Done()) })
	_, err := pending.Wait(t.Context())
	must(t, err)
}

func TestLeaderWhoseSyncHangsDoesNotGiveWayToASlowMachine(t *testing.T) {
	t.Parallel()
	five := []string{"n4", "n5"}
	for name, story := range map[string]slowMachineStory{
		"a brief stall among three": {hang: 4 * time.Second},
		"among five":                {newcomers: five, hang: time.Hour},
		"after a burst":             {newcomers: five, hang: time.Hour, burst: true},
		"after its restart":         {newcomers: five, hang: time.Hour, restart: true},
	} {
		for phase := time.Duration(0); phase < 100*time.Millisecond; phase += 26 * time.Millisecond {
			t.Run(fmt.Sprint(name, ", at ", phase), func(t *testing.T) {
				onSegments(t, nil, func(t *testing.T, b *bubble, disks map[string]*cachedDisk) { story.wantAck(t, b, disks, phase) })
			})
		}
	}
}

// keepServicesBusy commits a burst that takes each service five seconds, and then hangs the leader's sync.
func (b *bubble) keepServicesBusy(client *raftonce.Client, leader *bubbleNode, disk *cachedDisk) *raftonce.Pending {
	b.t.Helper()
	for _, n := range b.nodes {
		n.service.applies.set(50 * time.Millisecond)
	}
	for range 100 {
		accept(b.t, client, "burst")
	}
	time.Sleep(330 * time.Millisecond)
	return b.hangSync(client, leader, disk)
}

// hangSync hangs the leader's sync, and submits a command. The logs of the followers that were keeping up end alike.
func (b *bubble) hangSync(client *raftonce.Client, leader *bubbleNode, disk *cachedDisk) *raftonce.Pending {
	b.t.Helper()
	synctest.Wait()
	disk.syncs.set(forever)
	leader.Raft().Barrier(0) // each gets this entry alone
	time.Sleep(20 * time.Millisecond)
	return accept(b.t, client, "x")
}

// hangSyncWithLongestLogAt is hangSync, but one follower answers late, and so is sent the command too. It takes 350 ms.
func (b *bubble) hangSyncWithLongestLogAt(late *bubbleNode, client *raftonce.Client, leader *bubbleNode, disks map[string]*cachedDisk) *raftonce.Pending {
	b.t.Helper()
	disks[late.id].syncs.set(300 * time.Millisecond)
	defer disks[late.id].syncs.set(0)
	applyMany(b.t, leader, 4, 1)
	pending := b.hangSync(client, leader, disks[leader.id])
	time.Sleep(330 * time.Millisecond)
	return pending
}

// The follower with the longest log has lost touch for a moment and asked for votes, but follows the leader again.
func TestLeaderWhoseSyncHangsDoesNotCountOnAFormerCandidateToVoteForAShorterLog(t *testing.T) {
	t.Parallel()
	for i := range 4 { // its timeout is random
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			walls := newWalls()
			onSegments(t, walls.configure, func(t *testing.T, b *bubble, disks map[string]*cachedDisk) {
				leader, late, other := b.roles()
				client := b.dial()
				defer func() { _ = client.Close() }()
				time.Sleep(time.Second)
				late.service.applies.set(900 * time.Millisecond)
				term, pending := leader.Status().Term, b.hangSyncWithLongestLogAt(late, client, leader, disks)
				walls.build(leader, late)
				time.Sleep(2100 * time.Millisecond)
				walls.heal()
				wantReply(t, pending, "5")
				if elections := other.Status().Term - term; elections > 1 {
					t.Errorf("it took %d elections", elections)
				}
			})
		})
	}
}
