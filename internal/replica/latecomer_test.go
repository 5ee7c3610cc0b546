package replica_test

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestAFollowerThatReplaysADayLaterReachesTheSameState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader := newNode(t, witness())
		s := leader.open(1)
		leader.expectAcks(batch(s, 0, 1, "a"), "1:1")
		leader.tick(time.Second)
		leader.expectAcks(batch(s, 0, 1, "a"), "1:1")

		follower := blankNode(t, witness())
		for _, entry := range leader.log {
			time.Sleep(24 * time.Hour) // on the test's own clock
			follower.Apply(entry)
		}
		follower.expectRun(leader.service.commands...)
		if !bytes.Equal(follower.save(), leader.save()) {
			t.Error("the replicas differ")
		}
	})
}

func TestALaterLeadersTTLHoldsOnlyForLaterSessions(t *testing.T) {
	n := newNode(t, &list{})
	early := n.open(1)
	n.expectAcks(batch(early, 0, 1, "a"), "1:1")
	short := settings
	short.SessionTTL = time.Second
	n.commit(&short)
	late := n.open(2)

	expectEnded(t, n.tick(2*time.Second), replica.Ending{Epoch: late.Epoch, Reason: wire.Expired})
	if v := n.judge(&wire.Resume{Session: early}); v.Welcome == nil || v.Welcome.TTL != settings.SessionTTL {
		t.Errorf("the earlier session's resume got %+v", v.Welcome)
	}
	n.expectAcks(batch(early, 0, 1, "a"), "1:1")
}
