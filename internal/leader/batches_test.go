package leader

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wire"
)

func TestNoAckComesBeforeTheCommit(t *testing.T) {
	inBubble(t, nil, func(_ *testing.T, n *node) {
		c := n.open(1)
		c.submit(0, 1, "a", "b")
		entries := n.wantInFlight(1)
		c.want()
		n.commit(entries...)
		c.want("ack 1: 1", "ack 2: 2")
	})
}

func TestRetryOfAnEntryThatCommittedUnheardGetsTheFirstReply(t *testing.T) {
	inBubble(t, nil, func(_ *testing.T, n *node) {
		c := n.open(1)
		c.submit(0, 1, "a")
		lost := n.wantInFlight(1)[0]
		n.fail(lost, raft.ErrLeadershipLost)
		c.want("hung up")
		n.commit(&entry{log: lost.log, done: make(chan struct{})}) // it commits all the same

		time.Sleep(retryPause)
		again := n.connect(&wire.Resume{Session: c.session})
		n.commitAll()
		again.submit(0, 1, "a", "b")
		n.commitAll()
		again.want("welcome", "ack 1: 1", "ack 2: 2")
		n.wantRun("a", "b")
	})
}

func TestWorkPilesUpForOneEntryWhileOthersAreInFlight(t *testing.T) {
	inBubble(t, nil, func(_ *testing.T, n *node) {
		busy, other := n.open(1), n.open(2)
		for seq := range uint64(entriesInFlight + 2) {
			busy.submit(0, seq+1, "busy")
		}
		other.submit(0, 1, "other")
		n.commit(n.wantInFlight(entriesInFlight)...)
		n.commit(n.wantInFlight(1)...)
		// Connections take turns, so the other's batch has passed the last of the busy one's.
		n.wantRun("busy", "busy", "busy", "busy", "busy", "other", "busy")
	})
}

func TestFullWindowRewindsTheClientAndDropsWhatItSentMeanwhile(t *testing.T) {
	inBubble(t, func(cfg *Config) { cfg.Settings.WindowCommands = 2 }, func(_ *testing.T, n *node) {
		c := n.open(1)
		c.submit(0, 1, "a", "b")
		n.commitAll()
		c.submit(0, 3, "c")
		c.submit(0, 4, "d")
		n.commitAll()
		c.want("ack 1: 1", "ack 2: 2", "*wire.Rewind")

		c.submit(0, 5, "sent before it knew")
		n.wantInFlight(0)
		c.submit(2, 3, "c", "d")
		n.commitAll()
		c.want("ack 3: 3", "ack 4: 4")
	})
}

func TestSlowCheckHoldsUpNoPingAndItsRefusalUsesUpTheNumber(t *testing.T) {
	var verdicts chan error
	tweak := func(cfg *Config) {
		verdicts = make(chan error)
		cfg.Check = func([]byte) error { return <-verdicts }
	}
	inBubble(t, tweak, func(_ *testing.T, n *node) {
		c := n.open(1)
		c.submit(0, 1, "bad", "good")
		c.send(new(wire.Ping))
		c.want("*wire.Pong")
		n.wantInFlight(0)

		verdicts <- errors.New("no")
		verdicts <- nil
		n.commitAll()
		c.want("ack 1: rejected by the leader: no", "ack 2: 1")
	})
}

func TestQueryWaitsForAnEntryThatWasAppendedAfterIt(t *testing.T) {
	inBubble(t, nil, func(_ *testing.T, n *node) {
		writer, reader := n.open(1), n.open(2)
		writer.submit(0, 1, "a")
		earlier := n.wantInFlight(1)
		reader.send(&wire.Query{Number: 1})
		later := n.wantInFlight(1)
		n.commit(earlier...)
		reader.want()
		n.commit(later...)
		reader.want("answer: 1")
	})
}

func TestFullBacklogHoldsCommandsBackButNotSessionsNorAClosedConnection(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, n *node) {
		c := n.open(1)
		c.submit(0, 1, "emit")
		n.commitAll()
		c.submit(1, 2, "held")
		n.wantInFlight(0)
		n.open(2)
		n.wantRun("emit")

		_ = c.link.Close()
		synctest.Wait()
		if l, _ := n.leadership(); l.inbox.hasWork(true) {
			t.Error("a connection that has ended still waits for its turn")
		}
	})
}

func TestDeposedLeaderHangsUpAndSendsClientsOn(t *testing.T) {
	inBubble(t, nil, func(_ *testing.T, n *node) {
		c := n.open(1)
		n.depose()
		c.want("hung up")
		n.connect(&wire.Resume{Session: c.session}).want("go to other:1", "hung up")
	})
}
