package test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestFullWindowMakesTheSenderWait(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", 600)
	for name, limits := range map[string]raftonce.Limits{
		"commands": {WindowCommands: 3},
		"bytes":    {WindowBytes: 1000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGate(t)
			service := g.list()
			client := dial(t, startAlone(t, raftonce.Config{Service: service, Limits: limits}).Addr())
			filling := []string{"hold", large, large}
			acceptAll(t, client, filling)

			_, err := client.SubmitAsync(brief(t), []byte("no room"))
			wantOutcome(t, err, raftonce.ErrNotApplied, context.DeadlineExceeded)

			// Nobody calls Wait: the window must empty without it.
			g.open()
			later := numbered("c", 30)
			acceptAll(t, client, later)
			must(t, client.Flush(bounded(t)))
			wantItems(t, service, append(filling, later...)...)
		})
	}
}

// padded is a list whose reply is the command and 400 bytes more.
func padded() *list {
	return &list{then: func(_ *raftonce.Context, cmd string) ([]byte, error) { return []byte(pad(cmd)), nil }}
}

func pad(cmd string) string { return cmd + strings.Repeat(".", 400) }

func TestCallerNeverSeesThatRepliesHaveFilledTheWindow(t *testing.T) {
	t.Parallel()
	service := padded()
	client := dial(t, startAlone(t, raftonce.Config{Service: service, Limits: raftonce.Limits{WindowBytes: 1000}}).Addr())

	cmds := numbered("c", 100)
	for i, pending := range acceptAll(t, client, cmds) {
		wantReply(t, pending, pad(cmds[i]))
	}
	wantItems(t, service, cmds...)
}

func TestCommandPastTheBoundOnRepliesRunsOnlyAfterTheFloorHasRisen(t *testing.T) {
	t.Parallel()
	service := padded()
	raw := rawOpen(t, startAlone(t, raftonce.Config{Service: service, Limits: raftonce.Limits{WindowBytes: 500}}).Addr())

	raw.send(batch(0, 1, "a", "b", "c"))
	raw.wantAcks(1, pad("a"), pad("b"))
	as[*wire.Rewind](t, raw.next())
	wantItems(t, service, "a", "b")

	raw.send(batch(0, 4, "sent before the client knew"))
	raw.send(batch(2, 3, "c", "d"))
	raw.wantAcks(3, pad("c"), pad("d"))
	wantItems(t, service, "a", "b", "c", "d")
}

func TestCopyOfACommandWhoseReplyWasCollectedIsIgnored(t *testing.T) {
	t.Parallel()
	service := newList()
	node := startAlone(t, raftonce.Config{Service: service})
	raw := rawOpen(t, node.Addr())
	raw.send(batch(0, 1, "a", "b", "c"))
	raw.wantAcks(1, "1", "2", "3")

	// The copy comes with the floor that it had when it was first sent.
	late := raw.resume(node.Addr(), 3)
	late.send(batch(0, 1, "a"))
	late.send(batch(3, 4, "d"))
	late.wantAcks(4, "4")
	wantItems(t, service, "a", "b", "c", "d")
}

func TestNumberOutsideTheWindowClosesTheConnectionAndSparesTheSession(t *testing.T) {
	t.Parallel()
	service := newList()
	// With this TTL, no expiry can pass for the hang-up.
	node := startAlone(t, raftonce.Config{Service: service, SessionTTL: time.Hour, Limits: raftonce.Limits{WindowCommands: 4}})
	raw := rawOpen(t, node.Addr())
	raw.send(batch(0, 1, "a", "b"))
	raw.wantAcks(1, "1", "2")

	// The next number is 3, and the window ends at 5. Cut to 32 bits, 1<<32+3 would be the next.
	for _, number := range []uint64{0, 4, 6, 1<<32 + 3, 1 << 62, 1<<64 - 1} {
		raw.send(batch(1, number, "astray"))
		raw.wantHangUp()
		raw = raw.resume(node.Addr(), 1)
		raw.send(batch(1, 2, "b"))
		raw.wantAcks(2, "2") // the stored reply is still there
	}
	raw.send(batch(2, 3, "c"))
	raw.wantAcks(3, "3")
	wantItems(t, service, "a", "b", "c")
}

// fastForward closes the node, and moves every session's floor in its snapshot.
func fastForward(t *testing.T, node *raftonce.Node, store raft.SnapshotStore, floor uint64) {
	t.Helper()
	taken := node.Raft().Snapshot()
	must(t, taken.Error())
	meta, original, err := taken.Open()
	must(t, err)
	defer func() { _ = original.Close() }()

	var edited bytes.Buffer
	items := wire.NewItemWriter(&edited)
	must(t, wire.ReadItems(original, func(item wire.Item) error {
		if session, ok := item.(*wire.SessionItem); ok {
			session.Floor = floor
		}
		items.Put(item)
		return nil
	}))
	must(t, items.Close())
	_, err = io.Copy(&edited, original)
	must(t, err)
	must(t, node.Close())
	_, addresses := raft.NewInmemTransport("")
	sink, err := store.Create(meta.Version, meta.Index, meta.Term, meta.Configuration, meta.ConfigurationIndex, addresses)
	must(t, err)
	_, err = edited.WriteTo(sink)
	must(t, errors.Join(err, sink.Close()))
}

func TestNumbersGoOnPast32Bits(t *testing.T) {
	t.Parallel()
	const floor = 1<<32 - 2
	service := newList()
	cfg := raftonce.Config{Service: service, Dir: t.TempDir(), SnapshotStore: raft.NewInmemSnapshotStore()}
	node := startAlone(t, cfg)
	raw := rawOpen(t, node.Addr())
	fastForward(t, node, cfg.SnapshotStore, floor)
	node = startAlone(t, cfg)

	raw = raw.resume(node.Addr(), floor)
	raw.send(batch(floor, floor+1, "a", "b", "c"))
	raw.wantAcks(floor+1, "1", "2", "3")
	raw.send(batch(floor+1, floor+2, "b", "c", "d"))
	raw.wantAcks(floor+2, "2", "3", "4")
	wantItems(t, service, "a", "b", "c", "d")
}
