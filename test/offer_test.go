package test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"sync"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

// tally is the state of a service that numbers its offers, and checks that
// those of each service arrive as 1, 2, 3 and so on.
type tally struct {
	Sent     uint64
	Received [3]uint64
	Faults   uint64
	Stopped  bool
}

func (s *tally) offer(c *raftonce.Context, from int) {
	s.Sent++
	c.Offer(binary.BigEndian.AppendUint64([]byte{byte(from)}, s.Sent))
}

func (s *tally) receive(c *raftonce.Context, offer []byte) {
	from, number := int(offer[0]), binary.BigEndian.Uint64(offer[1:])
	if origin := c.Origin(); number != s.Received[from]+1 || origin.Kind != raftonce.FromService || origin.Service != from {
		s.Faults++
	}
	s.Received[from] = number
}

func (s *tally) Snapshot() (io.WriterTo, error) {
	view := new(bytes.Buffer)
	return view, binary.Write(view, binary.BigEndian, s)
}

func (s *tally) Restore(r io.Reader) error { return binary.Read(r, binary.BigEndian, s) }

// tallies remembers those of each node's latest life, which a group hides.
type tallies struct{ byNode sync.Map }

func (all *tallies) group(size int, service func(id int, state *tally) raftonce.Service) func(string) raftonce.Service {
	return func(node string) raftonce.Service {
		states, services := make([]tally, size), make([]raftonce.Service, size)
		for id := range services {
			services[id] = service(id, &states[id])
		}
		all.byNode.Store(node, states)
		return raftonce.Group(services...)
	}
}

// settled waits until no offer is left, and returns the tallies of every node.
func (all *tallies) settled(t *testing.T, c *clustertest.Cluster) map[string][]tally {
	t.Helper()
	must(t, c.CheckReplicas())
	result := map[string][]tally{}
	for _, id := range c.IDs() {
		harness.WaitFor(t, "the last offers", func() bool { return c.Node(id).Status().Offers == 0 })
		states, _ := all.byNode.Load(id)
		must(t, c.Node(id).ReadStale(func() { result[id] = append(result[id], states.([]tally)...) }))
	}
	must(t, c.CheckReplicas())
	return result
}

const beat = "\x0f"

// heart answers each beat with an ack to the cluster.
type heart struct {
	*tally
	id int
}

func (h heart) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if string(cmd) == beat {
		h.offer(c, h.id)
	} else {
		h.receive(c, cmd)
	}
	return nil, nil
}

func TestNoAckOfAHeartbeatComesTwiceAfterTwoFailovers(t *testing.T) {
	t.Parallel()
	all := new(tallies)
	c := startCluster(t, clustertest.Config{
		Service:   all.group(3, func(id int, state *tally) raftonce.Service { return heart{state, id} }),
		Configure: withStreamWindow,
	})
	client := c.Dial("client")
	beats := startStream(t, client, func(int) string { return beat })

	// The first restart replays the log, and the second restores a snapshot too.
	for _, snapshot := range []bool{false, true} {
		c.MakeLeader("n1")
		if snapshot {
			c.Snapshot("n1")
		}
		beats.awaitProgress()
		lost, reconnect := loseAck(c, "client") // so that committed beats are sure to be sent again
		harness.Receive(t, "an ack", lost)
		c.Kill("n1")
		reconnect()
		beats.awaitProgress()
		c.Restart("n1")
	}
	n := uint64(len(beats.end()))
	must(t, client.Flush(bounded(t)))

	for node, states := range all.settled(t, c) {
		for id, got := range states {
			if want := (tally{Sent: n, Received: [3]uint64{n, n, n}}); got != want {
				t.Errorf("service %d on %s has %+v; want %+v", id, node, got, want)
			}
		}
	}
}

// player returns each offer of its opponent's until it is stopped. So as many
// offers as were served wait after every entry, and are in any snapshot.
type player struct {
	*tally
	id int
}

func (p player) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	switch {
	case string(cmd) == "stop":
		p.Stopped = true
	case string(cmd) == "serve":
		if p.id == 0 {
			p.offer(c, p.id)
		}
	case int(cmd[0]) != p.id:
		if p.receive(c, cmd); !p.Stopped {
			p.offer(c, p.id)
		}
	}
	return nil, nil
}

func TestOffersThatWaitInASnapshotArriveOnceAfterAllNodesRestart(t *testing.T) {
	t.Parallel()
	for _, waiting := range []int{0, 1, 100} {
		t.Run(fmt.Sprint(waiting, " waiting"), func(t *testing.T) {
			t.Parallel()
			all := new(tallies)
			c := startCluster(t, clustertest.Config{
				Service: all.group(2, func(id int, state *tally) raftonce.Service { return player{state, id} }),
			})
			client := c.Dial("client")
			for range waiting {
				accept(t, client, "serve")
			}
			must(t, client.Flush(bounded(t)))

			for _, id := range c.IDs() {
				harness.WaitFor(t, "the offers", func() bool {
					status := c.Node(id).Status()
					return status.Sessions == 1 && status.Offers == waiting
				})
				c.Snapshot(id)
			}
			for _, id := range c.IDs() {
				c.Kill(id)
			}
			for _, id := range c.IDs() {
				c.Restart(id)
			}
			submit(t, client, "serve", "")
			submit(t, client, "stop", "")

			for node, states := range all.settled(t, c) {
				a, b := states[0], states[1]
				if a.Faults+b.Faults != 0 || a.Sent <= uint64(waiting) || a.Sent != b.Received[0] || b.Sent != a.Received[1] {
					t.Errorf("the services on %s have %+v and %+v", node, a, b)
				}
			}
		})
	}
}
