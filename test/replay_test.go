package test

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// tap keeps what a client writes to a connection.
type tap struct {
	net.Conn
	mu      sync.Mutex
	written []byte
}

func (c *tap) Write(p []byte) (int, error) {
	c.mu.Lock()
	c.written = append(c.written, p...)
	c.mu.Unlock()
	return c.Conn.Write(p)
}

func (c *tap) all() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.written)
}

func TestConversationDeliveredAgainAfterItsSessionRunsNothing(t *testing.T) {
	t.Parallel()
	started, attached := newList(), new(ownCluster).enabled(t, 1)
	for name, c := range map[string]struct {
		node    *raftonce.Node
		service *list
	}{
		"started":  {startAlone(t, raftonce.Config{Service: started}), started},
		"attached": {attached.node, &attached.fsm.list},
	} {
		t.Run(name, func(t *testing.T) {
			var latest atomic.Pointer[tap]
			client := dialWith(t, raftonce.ClientConfig{Addrs: []string{c.node.Addr()}, Dial: func(ctx context.Context, addr string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
				if err != nil {
					return nil, err
				}
				tapped := &tap{Conn: conn}
				latest.Store(tapped)
				return tapped, nil
			}})
			submit(t, client, "pay", "1")
			conversation := latest.Load().all()
			must(t, client.Close())
			harness.WaitFor(t, "the session to end", func() bool { return c.node.Status().Sessions == 0 })

			again := &rawClient{t: t, link: tcp.NewConn(connectStranger(t, c.node.Addr()))}
			must(t, again.link.WriteFrames(conversation))
			_, _ = again.link.Read(make([]byte, len("RONC\x01"))) // a hang-up may overtake this and the hello
			_, _ = again.link.ReadFrame(wire.MaxFrame)
			for m, err := again.read(); err == nil; m, err = again.read() {
				as[*wire.Welcome](t, m)
			}
			submit(t, dial(t, c.node.Addr()), "later", "2")
			wantItems(t, c.service, "pay", "later")
		})
	}
}

func TestRaftConversationDeliveredAgainDoesNotPassForACopyOfItsSender(t *testing.T) {
	var (
		mu   sync.Mutex
		taps = map[[2]string][]*tap{} // by the caller's ID and the address
	)
	inBubble(t, func(c *raftonce.Config) {
		connect := c.Dial
		c.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := connect(ctx, addr)
			if err != nil {
				return nil, err
			}
			mu.Lock()
			defer mu.Unlock()
			link, tapped := [2]string{c.ID, addr}, &tap{Conn: conn}
			taps[link] = append(taps[link], tapped)
			return tapped, nil
		}
	}, func(t *testing.T, b *bubble) {
		leader, follower, _ := b.roles()
		time.Sleep(time.Minute)
		must(t, leader.Close())
		mu.Lock()
		longest := slices.MaxFunc(taps[[2]string{leader.id, b.peers[follower.id]}], func(a, b *tap) int { return len(a.all()) - len(b.all()) })
		mu.Unlock()

		again, err := b.connect(t.Context(), b.peers[follower.id])
		must(t, err)
		defer func() { _ = again.Close() }()
		go func() { _, _ = io.Copy(io.Discard, again) }()
		go func() {
			for part := range slices.Chunk(longest.all(), 256) {
				_, _ = again.Write(part)
				time.Sleep(10 * time.Millisecond)
			}
		}()
		time.Sleep(100 * time.Millisecond)
		b.start(leader)
		b.within(10*time.Second, "all to be ready again", b.allReady)
	})
}

// rawOffer does the handshake as a client whose highest protocol is offer.
func rawOffer(t *testing.T, addr string, offer uint64) (r *rawClient, agreed uint64) {
	t.Helper()
	link, greeting, err := tcp.Dialer{}.Dial(bounded(t), addr, wire.Hello{Purpose: wire.ForClient, Format: offer}.Encode())
	must(t, err)
	t.Cleanup(func() { _ = link.Close() })
	hello, err := wire.DecodeHello(greeting)
	must(t, err)
	return &rawClient{t: t, link: link}, hello.Format
}

func TestNodeAgreesOnTheLowerOfTwoProtocols(t *testing.T) {
	t.Parallel()
	for _, node := range []*raftonce.Node{startAlone(t, raftonce.Config{Service: newList()}), new(ownCluster).enabled(t, 1).node} {
		for offer, want := range map[uint64]uint64{0: 0, 1: 1, 2: 2, 99: wire.Protocol} {
			if _, agreed := rawOffer(t, node.Addr(), offer); agreed != want {
				t.Errorf("an offer of %d got %d; want %d", offer, agreed, want)
			}
		}
	}
}

func TestNothingCountsBeforeARightConfirmAndARepeatIsHarmless(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList()})
	dial(t, node.Addr()) // now the node takes sessions
	open := &wire.Open{ID: uuid.New()}
	say := func(messages func(epoch uint64) []wire.Message) *rawClient {
		raw, _ := rawOffer(t, node.Addr(), wire.Protocol)
		raw.send(open)
		var frames []byte
		for _, m := range messages(as[*wire.Welcome](t, raw.next()).Epoch) {
			frames = tcp.AppendMessage(frames, m)
		}
		must(t, raw.link.WriteFrames(frames))
		return raw
	}
	holder := say(func(epoch uint64) []wire.Message { return []wire.Message{&wire.Confirm{Epoch: epoch}} }).ping()

	for _, early := range []wire.Message{batch(0, 1, "early"), new(wire.Ping), new(wire.Goodbye), &wire.Confirm{Epoch: 1 << 40}} {
		say(func(epoch uint64) []wire.Message {
			return []wire.Message{early, &wire.Confirm{Epoch: epoch}, batch(0, 1, "early")}
		}).wantHangUp()
	}
	holder.ping() // none of them has taken its place

	say(func(epoch uint64) []wire.Message {
		return []wire.Message{&wire.Confirm{Epoch: epoch}, &wire.Confirm{Epoch: epoch}, batch(0, 1, "confirmed")}
	}).wantAcks(1, "1")
}

func TestFrameRulesDoNotSeeConfirm(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Nodes: 1})
	c.OnFrame(func(f clustertest.Frame) clustertest.Fate {
		if f.Kind == "Confirm" {
			t.Error("a rule saw a Confirm")
		}
		return pass
	})
	submit(t, dialWith(t, c.ClientConfig("client")), "a", "1")
}
