package test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"strings"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/frame"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/waitfor"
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
		"false count":           frame.Append(nil, overcounted),
		"a message of a node's": frame.Append(nil, &wire.Acks{First: 1}),
		"a record of the log's": frame.Append(nil, &wire.Tick{}),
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
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	dir, service := t.TempDir(), newList()
	node := startAlone(t, raftonce.Config{Dir: dir, Service: service, Limits: raftonce.Limits{MaxMessageBytes: 4}})

	marked := batch(0, 1, "a", "too long")
	marked.Commands.Add((&wire.Command{Refusal: wire.Failed, Body: []byte("b")}).Encode())
	sound := wire.AppendMessage(nil, marked)
	for i := range 3 * len(sound) {
		damaged := bytes.Clone(sound)
		damaged[i%len(sound)] ^= 1 << random.IntN(8)
		raw := rawOpen(t, node.Addr())
		must(t, raw.link.WriteFrames(framed(damaged)))
		_, _ = raw.read() // an ack or a hang-up: either way the node has dealt with it
		must(t, node.Err())
	}
	client := dial(t, node.Addr())
	_, err := client.Submit(bounded(t), []byte("end"))
	must(t, err)
	must(t, client.Close())
	must(t, node.Close())

	replayed := newList()
	_, err = dial(t, startAlone(t, raftonce.Config{Dir: dir, Service: replayed}).Addr()).Submit(bounded(t), []byte("more"))
	must(t, err)
	wantItems(t, replayed, append(service.all(), "more")...)
}

func TestClientThatSendsPastItsCreditIsCutOff(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	node := startAlone(t, raftonce.Config{Service: g.list(), Limits: raftonce.Limits{WindowCommands: 2}})
	raw := rawOpen(t, node.Addr())
	raw.send(batch(0, 1, "hold"))
	waitfor.Value(t, "the service to block", g.reached)

	var flood []byte
	for number := range uint64(100) {
		flood = frame.Append(flood, batch(0, number+2, "more"))
	}
	must(t, raw.link.WriteFrames(flood))
	raw.wantHangUp()
}
