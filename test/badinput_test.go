package test

import (
	"bytes"
	"encoding/binary"
	"math"
	"net"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestCommandOverTheLimitIsNotAppliedAndTheSessionGoesOn(t *testing.T) {
	t.Parallel()
	service := newList()
	client := dial(t, startAlone(t, raftonce.Config{Service: service}).Addr())
	large, largest := strings.Repeat("a", 900_000), strings.Repeat("b", 1<<20)

	submit(t, client, large, "1")
	_, err := client.Submit(bounded(t), []byte(largest+"!"))
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrTooLarge)
	submit(t, client, largest, "2")
	submit(t, client, "", "3")
	wantItems(t, service, large, largest, "")
}

// A client may have its limit from an earlier leader.
func TestLeaderRefusesACommandOverItsLimitAndRunsItsNeighbours(t *testing.T) {
	t.Parallel()
	service := newList()
	raw := rawOpen(t, startAlone(t, raftonce.Config{Service: service, Limits: raftonce.Limits{MaxMessageBytes: 10}}).Addr())

	raw.send(batch(0, 1, "first", "over the limit", "third"))
	acks := as[*wire.Acks](t, raw.next())
	if len(acks.Replies) != 3 {
		t.Fatalf("got %d acks; want 3", len(acks.Replies))
	}
	_, err := outcomeOf(t, acks.Replies[1])
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrTooLarge)

	raw.send(batch(3, 4, "fourth"))
	raw.wantAcks(4, "3")
	wantItems(t, service, "first", "third", "fourth")
}

func framed(content []byte) []byte {
	return tcp.AppendFrame(nil, func(b []byte) []byte { return append(b, content...) })
}

func TestMalformedFrameClosesItsOwnConnectionOnly(t *testing.T) {
	t.Parallel()
	service := newList()
	node := startAlone(t, raftonce.Config{Service: service})
	bystander := rawOpen(t, node.Addr()).ping()

	sound := wire.AppendMessage(nil, batch(0, 1, "never"))
	overcounted := batch(0, 1, "never")
	overcounted.Commands.Add(nil)
	for name, bad := range map[string][]byte{
		"empty":                 framed(nil),
		"unknown kind":          framed([]byte{127}),
		"cut off":               framed(sound[:len(sound)-1]),
		"trailing byte":         framed(append(bytes.Clone(sound), 0)),
		"false count":           tcp.AppendMessage(nil, overcounted),
		"a message of a node's": tcp.AppendMessage(nil, &wire.Acks{First: 1}),
		"a record of the log's": framed([]byte{17}), // a Tick
		"4 GiB announced":       binary.BigEndian.AppendUint32(nil, 1<<32-1),
	} {
		t.Run(name, func(t *testing.T) {
			for _, raw := range []*rawClient{rawConnect(t, node.Addr()), rawOpen(t, node.Addr()).ping()} {
				must(t, raw.link.WriteFrames(bad))
				raw.wantHangUp()
			}
		})
	}
	t.Run("a batch before a session", func(t *testing.T) {
		raw := rawConnect(t, node.Addr())
		raw.send(batch(0, 1, "never"))
		raw.wantHangUp()
	})
	t.Run("a second open", func(t *testing.T) {
		raw := rawOpen(t, node.Addr())
		raw.send(&wire.Open{})
		raw.wantHangUp()
	})
	t.Run("another protocol", func(t *testing.T) {
		conn, err := net.Dial("tcp", node.Addr())
		must(t, err)
		raw := &rawClient{t: t, link: tcp.NewConn(conn)}
		defer func() { _ = conn.Close() }()
		must(t, raw.link.WriteFrames([]byte("GET / HTTP/1.1\r\n\r\n")))
		raw.wantHangUp()
	})

	bystander.send(batch(0, 1, "a"))
	bystander.wantAcks(1, "1")
	wantItems(t, service, "a")
}

// A node stops at an entry that it cannot decode, and again at each restart.
func TestDamagedBatchesPutNothingUndecodableInTheLog(t *testing.T) {
	t.Parallel()
	log := raft.NewInmemStore()
	// The Check makes the leader cut batches, and the limit makes it rewrite them.
	node := startAlone(t, raftonce.Config{
		Service: newList(), LogStore: log, Limits: raftonce.Limits{MaxMessageBytes: 4}, Check: func([]byte) error { return nil },
	})

	marked := batch(0, 1, "a", "too long")
	marked.Commands.Add((&wire.Command{Refusal: wire.Failed, Body: []byte("b")}).Encode())
	marked.Commands.Add((&wire.Command{Body: []byte("c"), Key: []byte("k"), Deadline: math.MaxInt64}).Encode())
	acked, refused := 0, 0
	for _, sound := range []*wire.Batch{marked, batch(0, math.MaxUint64-wire.MaxWindow-40, make([]string, 40)...)} {
		encoded := wire.AppendMessage(nil, sound)
		for bit := range 8 * min(len(encoded), 48) {
			damaged := bytes.Clone(encoded)
			damaged[bit/8] ^= 1 << (bit % 8)
			raw := rawOpen(t, node.Addr())
			must(t, raw.link.WriteFrames(framed(damaged)))
			if m, _ := wire.DecodeMessage(damaged); !hasCommands(m) {
				_ = raw.link.WriteMessage(new(wire.Goodbye)) // so that there is an answer, unless the node has hung up
			}
			if m, _ := raw.read(); m == nil {
				refused++
			} else if _, ok := m.(*wire.Acks); ok {
				acked++
			}
			_ = raw.link.Close()
			must(t, node.Err())
		}
	}
	if acked == 0 || refused == 0 {
		t.Errorf("%d damaged batches were acked, and %d refused; want some of each", acked, refused)
	}

	must(t, node.Close())
	last, err := log.LastIndex()
	must(t, err)
	for index := range last {
		_, err := storage.ReadEntry(log, index+1)
		must(t, err)
	}
}

func hasCommands(m wire.Message) bool {
	b, ok := m.(*wire.Batch)
	return ok && b.Commands.Len() > 0
}

func TestClientThatSendsPastItsCreditIsCutOff(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	node := startAlone(t, raftonce.Config{Service: g.list(), Limits: raftonce.Limits{WindowCommands: 2}})
	raw := rawOpen(t, node.Addr())
	raw.send(batch(0, 1, "hold"))
	harness.Receive(t, "the service to block", g.reached)

	var flood []byte
	for number := range uint64(100) {
		flood = tcp.AppendMessage(flood, batch(0, number+2, "more"))
	}
	must(t, raw.link.WriteFrames(flood))
	raw.wantHangUp()
}
