package test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

// site is three nodes that keep their addresses and their directories when they stop.
type site struct {
	t       *testing.T
	witness *witness
	root    string
	ports   sync.Map // from the advertised address to where the node listens now
	nodes   map[string]*raftonce.Node
	lists   map[string]*list
}

var sitePeers = map[string]string{"a": "127.0.0.1:1", "b": "127.0.0.1:2", "c": "127.0.0.1:3"}

func startSite(t *testing.T) *site {
	s := &site{t: t, witness: newWitness(), root: t.TempDir(), nodes: map[string]*raftonce.Node{}, lists: map[string]*list{}}
	s.start("a", "b", "c")
	return s
}

// startSiteWithACommand returns once every node has applied "kept".
func startSiteWithACommand(t *testing.T) *site {
	s := startSite(t)
	submit(t, s.dial(), "kept", "1")
	for id := range sitePeers {
		s.awaitItems(id, "kept")
	}
	return s
}

func (s *site) connect(ctx context.Context, addr string) (net.Conn, error) {
	port, up := s.ports.Load(addr)
	if !up {
		return nil, errors.New("the node is down")
	}
	return new(net.Dialer).DialContext(ctx, "tcp", port.(string))
}

func (s *site) config(id string) raftonce.Config {
	return s.witness.equip(raftonce.Config{
		ID: id, Dir: filepath.Join(s.root, id), Peers: sitePeers, Dial: s.connect,
		TuneRaft: func(c *raft.Config) {
			c.HeartbeatTimeout, c.ElectionTimeout = 300*time.Millisecond, 300*time.Millisecond
		},
	})
}

func (s *site) start(ids ...string) {
	s.t.Helper()
	for _, id := range ids {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(s.t, err)
		cfg := s.config(id)
		cfg.Listener = listener
		s.ports.Store(sitePeers[id], listener.Addr().String())
		node, err := raftonce.Start(cfg)
		must(s.t, err)
		s.t.Cleanup(func() { _ = node.Close() })
		s.nodes[id], s.lists[id] = node, cfg.Service.(*list)
	}
}

func (s *site) stop(ids ...string) {
	s.t.Helper()
	for _, id := range ids {
		must(s.t, s.nodes[id].Close())
		s.ports.Delete(sitePeers[id])
	}
}

func (s *site) dial() *raftonce.Client {
	s.t.Helper()
	return dialWith(s.t, raftonce.ClientConfig{Addrs: []string{sitePeers["a"], sitePeers["b"], sitePeers["c"]}, Dial: s.connect})
}

func (s *site) awaitItems(id string, want ...string) {
	s.t.Helper()
	harness.WaitFor(s.t, id+" to be ready with "+strings.Join(want, ","), func() bool {
		return s.nodes[id].Ready() == nil && slices.Equal(s.lists[id].all(), want)
	})
}

func TestRecoveredClusterNeverMixesWithOldMembers(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	old := s.dial()
	submit(t, old, "kept", "1")
	for id := range sitePeers {
		s.awaitItems(id, "kept")
	}
	s.stop("a")
	submit(t, s.dial(), "lost", "2")
	s.witness.awaitEffect(t, "lost")
	s.stop("b", "c")

	// A refusal changes nothing, and a second run does no harm.
	cluster, refused := s.nodes["a"].Status().Cluster, errors.New("refused")
	for _, verdict := range []error{refused, nil} {
		err := raftonce.Recover(s.config("a"), func(plan raftonce.Recovery) error {
			if plan.Cluster != cluster || !slices.Equal(plan.Dropped, []string{"b", "c"}) || plan.Index < s.nodes["a"].Status().Applied {
				t.Errorf("the plan is %+v", plan)
			}
			return verdict
		})
		if !errors.Is(err, verdict) {
			t.Fatalf("got the error %v; want %v", err, verdict)
		}
	}
	must(t, raftonce.Recover(s.config("a"), nil))
	s.start("a")
	wantRestored(t, old)
	fresh := s.dial()
	submit(t, fresh, "new", "2")
	s.witness.wantFresh(t, "new")

	// Together these are a quorum of the old cluster.
	s.start("b", "c")
	for _, id := range []string{"b", "c"} {
		harness.Receive(t, "an old member to stop", s.nodes[id].Done())
		if err := s.nodes[id].Err(); !strings.Contains(err.Error(), "empty directory") || slices.Contains(s.lists[id].all(), "new") {
			t.Fatalf("node %s stopped with the error %v, and has %q", id, err, s.lists[id].all())
		}
		s.stop(id)
		must(t, os.RemoveAll(s.config(id).Dir))
	}
	s.start("b", "c")
	submit(t, fresh, "more", "3")
	for id := range sitePeers {
		s.awaitItems(id, "kept", "new", "more")
	}
}

// A newcomer may hear of the old cluster first, from a member that is still up.
func TestTwoClustersRecoveredFromOneDoNotBothGoOn(t *testing.T) {
	t.Parallel()
	s := startSiteWithACommand(t)
	s.stop("a", "b", "c")
	must(t, errors.Join(raftonce.Recover(s.config("a"), nil), raftonce.Recover(s.config("b"), nil)))

	s.start("a", "b")
	var err error
	harness.WaitFor(t, "one of them to stop", func() bool {
		err = errors.Join(s.nodes["a"].Err(), s.nodes["b"].Err())
		return err != nil
	})
	wantMention(t, err, "two clusters", "keep the one that you want")
}

func TestNewcomerLeavesTheOldClusterForTheRecoveredOne(t *testing.T) {
	t.Parallel()
	s := startSiteWithACommand(t)
	s.stop("a", "b")
	harness.WaitFor(t, "c to have no leader", func() bool { return s.nodes["c"].Status().Leader == "" })
	must(t, os.RemoveAll(s.config("b").Dir))
	s.start("b")
	harness.WaitFor(t, "b to hear of the old cluster", func() bool { return s.nodes["b"].Status().Cluster != "" })
	must(t, raftonce.Recover(s.config("a"), nil))
	s.start("a")
	s.awaitItems("b", "kept")
}

// stableThatFails stands for a crash at one of the writes of the term.
type stableThatFails struct{ raft.StableStore }

func (stableThatFails) SetUint64([]byte, uint64) error { return errors.New("the power is out") }

func TestInterruptedRecoverIsMendedByAnother(t *testing.T) {
	t.Parallel()
	store := raft.NewInmemStore()
	cfg := raftonce.Config{
		ID: "alone", Dir: t.TempDir(), Service: newList(), Logger: quiet,
		LogStore: store, StableStore: store, SnapshotStore: raft.NewInmemSnapshotStore(),
	}
	node := startAlone(t, cfg)
	client := dial(t, node.Addr())
	submit(t, client, "a", "1")
	takeBackup(t, node) // for its snapshot
	submit(t, client, "b", "2")
	must(t, errors.Join(client.Close(), node.Close()))

	broken := cfg
	broken.StableStore = stableThatFails{store}
	last, _ := store.LastIndex()
	err := raftonce.Recover(broken, nil)
	if now, _ := store.LastIndex(); err == nil || now != last {
		t.Fatalf("got the error %v, and the log went from entry %d to %d", err, last, now)
	}
	must(t, raftonce.Recover(cfg, nil))
	cfg.Service = newList()
	submit(t, dial(t, startAlone(t, cfg).Addr()), "c", "3")
}

func TestRecoverRefusesADirectoryThatItCannotUse(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	wantRefusal := func(id, dir, want string) {
		t.Helper()
		if err := raftonce.Recover(raftonce.Config{ID: id, Dir: dir, Logger: quiet}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got the error %v; want %q", err, want)
		}
	}
	wantRefusal("alone", dir, "has no raft.db")
	node := startAlone(t, raftonce.Config{Dir: dir, Service: newList()})
	wantRefusal("alone", dir, "in use")
	must(t, node.Close())
	wantRefusal("other", dir, `belongs to node "alone"`)
}
