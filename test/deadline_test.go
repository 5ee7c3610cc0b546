package test

import (
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

func TestDeadlineIsJudgedByTheLogsTimeAndNotTheCallers(t *testing.T) {
	t.Parallel()
	service := newList()
	node := startAlone(t, raftonce.Config{Service: service})
	client, ctx := dial(t, node.Addr()), bounded(t)
	inAnHour := time.Now().Add(time.Hour)
	_, err := client.Submit(ctx, []byte("in time"), raftonce.WithDeadline(inAnHour))
	must(t, err)

	setLogTime(t, node, inAnHour.Add(time.Second))
	for _, passed := range []time.Time{inAnHour, time.Unix(0, 0), time.Date(1000, 1, 1, 0, 0, 0, 0, time.UTC)} {
		_, err = client.Submit(ctx, []byte("late"), raftonce.WithDeadline(passed))
		wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrDeadlinePassed)
		_, err = node.Apply(ctx, []byte("late"), raftonce.WithDeadline(passed))
		wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrDeadlinePassed)
	}
	for _, never := range []time.Time{{}, time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)} {
		_, err = client.Submit(ctx, []byte("no hurry"), raftonce.WithDeadline(never))
		must(t, err)
	}
	wantItems(t, service, "in time", "no hurry", "no hurry")
}

func TestKeyThatHasRunWinsOverAPassedDeadline(t *testing.T) {
	t.Parallel()
	service := newList()
	client := dial(t, startAlone(t, raftonce.Config{Service: service}).Addr())
	key, passed := raftonce.WithKey("payment"), raftonce.WithDeadline(time.Unix(1, 0))

	_, err := client.Submit(bounded(t), []byte("pay"), key, passed)
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrDeadlinePassed)
	for _, deadline := range []raftonce.SubmitOption{nil, passed} {
		pending, err := client.SubmitAsync(bounded(t), []byte("pay"), key, deadline)
		must(t, err)
		wantReply(t, pending, "1")
	}
	wantItems(t, service, "pay")
}

func TestAfterAnOutageOnlyTheCommandThatWasNotInTheLogMissesItsDeadline(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Nodes: 1})
	client, deadline := c.Dial("client"), time.Now().Add(time.Hour)
	lost, reconnect := loseAck(c, "client")
	applied, err := client.SubmitAsync(bounded(t), []byte("applied"), raftonce.WithDeadline(deadline))
	must(t, err)
	harness.Receive(t, "the ack to be lost", lost)

	setLogTime(t, c.Node("n1"), deadline.Add(time.Second))
	givenUp, err := client.SubmitAsync(bounded(t), []byte("given up on"), raftonce.WithDeadline(deadline))
	must(t, err)
	reconnect()
	wantReply(t, applied, "1")
	_, err = givenUp.Wait(bounded(t))
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrDeadlinePassed)
	wantEverywhere(t, c, "applied")
}
