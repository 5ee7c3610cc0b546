package test

import (
	"log/slog"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestClientThatReopensSendsNothingOfItsOldSessionAgain(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Nodes: 1, Service: scripts})
	cfg := c.ClientConfig("client")
	cfg.Reopen = true
	client := dialWith(t, cfg)
	first, subscription := client.Session(), subscribe(t, client)

	lost, reconnect := loseAck(c, "client")
	applied := accept(t, client, "applied, with its ack lost")
	harness.Receive(t, "the ack to be lost", lost)
	expireSessions(t, c.Node("n1"))
	reconnect()

	_, err := applied.Wait(bounded(t))
	wantOutcome(t, err, raftonce.ErrUnknownOutcome, raftonce.ErrSessionExpired)
	wantEnd(t, subscription, raftonce.ErrSessionExpired)
	wantOutcome(t, client.Flush(bounded(t)), raftonce.ErrUnknownOutcome, raftonce.ErrSessionExpired)

	submit(t, client, "in the new session", "2")
	must(t, client.Flush(bounded(t)))
	must(t, client.Err())
	if client.Session() <= first {
		t.Errorf("session %d came after %d", client.Session(), first)
	}
	wantAnswer(t, client, "count", "2")
	subscription = subscribe(t, client)
	perform(t, client, sends(client, "again")...)
	wantEvents(t, subscription, "again")
}

func TestClientThatReopensWaitsForRoomInTheTable(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList(), Limits: raftonce.Limits{MaxSessions: 1}})
	logs := new(transcript)
	client := dialWith(t, raftonce.ClientConfig{Addrs: []string{node.Addr()}, Reopen: true, Logger: slog.New(slog.NewTextHandler(logs, nil))})
	squat := &wire.Entry{Step: 2 * patience, Records: []wire.Record{new(wire.Tick), &wire.Open{ID: [16]byte{1}}}}
	must(t, node.Raft().Apply(harness.Entry(squat), patience).Error())

	if _, err := client.Submit(bounded(t), []byte("too late")); err == nil {
		t.Fatal("a command applied in a session that had expired")
	}
	harness.WaitFor(t, "the warning", func() bool { return logs.hasLine("level=WARN", "opening a new one") })
	pending := accept(t, client, "waits")
	_, err := pending.Wait(brief(t))
	wantOutcome(t, err, raftonce.ErrUnknownOutcome)

	squatter := rawOpenAs(t, node.Addr(), [16]byte{1})
	squatter.send(new(wire.Goodbye))
	wantReply(t, pending, "1")
}
