package test

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/tcp"
)

// heartbeatTimeout is the default one.
const heartbeatTimeout = time.Second

func (b *bubble) tool() *admin.Client {
	return &admin.Client{Addrs: []string{b.peers["n1"], b.peers["n2"], b.peers["n3"]}, Dialer: tcp.Dialer{Connect: b.connect}}
}

func TestLeaderThatHangsGivesWayAndSaysWhy(t *testing.T) {
	t.Parallel()
	for part, delayOf := range map[string]func(*bubbleNode) *delay{
		"disk":    func(n *bubbleNode) *delay { return &n.disk.writes },
		"service": func(n *bubbleNode) *delay { return &n.service.applies },
	} {
		t.Run(part, func(t *testing.T) {
			inBubble(t, nil, func(t *testing.T, b *bubble) {
				client := b.dial()
				defer func() { _ = client.Close() }()
				for round := range 5 { // so that each successor has hung before
					hangAndGiveWay(t, b, client, part, delayOf, round+1)
				}
			})
		})
	}
}

func hangAndGiveWay(t *testing.T, b *bubble, client *raftonce.Client, part string, delayOf func(*bubbleNode) *delay, position int) {
	leader, _, _ := b.roles()
	delayOf(leader).set(forever)
	pending := accept(t, client, "x")
	b.within(5*heartbeatTimeout, "the ack", func() bool { return isClosed(pending.Done()) })
	wantReply(t, pending, strconv.Itoa(position))

	wantMention(t, leader.Ready(), "its "+part)
	if said := leader.Status().Leader; said == leader.id {
		t.Error("the node that hangs says that it still leads")
	}
	_, err := leader.Apply(bounded(t), []byte("y"))
	wantOutcome(t, err, raftonce.ErrNotApplied, raft.ErrNotLeader)
	report, err := b.tool().Survey(bounded(t))
	must(t, err)
	if !strings.Contains(strings.Join(report.Problems, "\n"), "its "+part) {
		t.Errorf("status lists the problems %q", report.Problems)
	}

	delayOf(leader).set(0)
	b.within(10*time.Second, "it to catch up", func() bool { return b.allReady() && len(leader.service.all()) == position })
}

func TestLeaderWhoseEntriesGetNowhereGivesWay(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{})
	client, leader := c.Dial("client"), c.Leader()
	c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate { // as on a path that loses large packets
		request, ok := rpc.Request.(*raft.AppendEntriesRequest)
		return clustertest.Fate{Drop: ok && rpc.From == leader && len(request.Entries) > 0}
	})
	submit(t, client, "x", "1")
}

func TestLeaderThatHangsStaysForItsStallTimeoutUnlessAnOperatorMovesIt(t *testing.T) {
	inBubble(t, func(c *raftonce.Config) { c.StallTimeout = time.Minute }, func(t *testing.T, b *bubble) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		for i, byHand := range []bool{false, true} {
			leader, _, _ := b.roles()
			leader.disk.writes.set(forever)
			pending := accept(t, client, "x")
			time.Sleep(30 * time.Second)
			if isClosed(pending.Done()) {
				t.Fatal("the leader has given way early")
			}
			wantMention(t, leader.Ready(), "its disk")
			rest := 30 * time.Second
			if byHand {
				_, err := b.tool().Transfer(bounded(t), "")
				must(t, err)
				rest = heartbeatTimeout
			}
			b.within(rest, "the ack", func() bool { return isClosed(pending.Done()) })
			wantReply(t, pending, strconv.Itoa(i+1))
			leader.disk.writes.set(0)
			b.within(10*time.Second, "all to be ready again", b.allReady)
		}
	})
}

func TestStartRefusesAStallTimeoutThatLeavesNoTimeToElect(t *testing.T) {
	t.Parallel()
	wantRefusal(t, func(c *raftonce.Config) { c.StallTimeout = 4 * time.Second }, "Config.StallTimeout", "5s")
}

func TestWhatIsSlowOnEveryNodeCausesNoStormOfElections(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		slow func(*bubbleNode)
		size int
	}{
		"a disk":     {func(n *bubbleNode) { n.disk.writes.set(300 * time.Millisecond) }, 100},
		"a command":  {func(n *bubbleNode) { n.service.applies.set(6 * time.Second) }, 100},
		"a snapshot": {func(n *bubbleNode) { n.service.snapshots.set(8 * time.Second) }, 10 << 10},
		"a link":     {func(n *bubbleNode) { n.rate.Store(100 << 10) }, 600 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(c *raftonce.Config) { c.SnapshotBytes = 30 << 10 }, func(t *testing.T, b *bubble) {
				leader, _, _ := b.roles()
				term := leader.Status().Term
				for _, n := range b.nodes {
					c.slow(n)
				}
				for range 20 {
					_, err := leader.Apply(bounded(t), make([]byte, c.size))
					must(t, err)
					time.Sleep(time.Second)
				}
				if elections := leader.Status().Term - term; elections > 0 {
					t.Errorf("there were %d elections", elections)
				}
			})
		})
	}
}

func TestSlowCommandsThatEndAtOtherMomentsOnEachNodeDoNotSendTheLeadRound(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, first, second := b.roles()
		term := leader.Status().Term
		for round := range 20 {
			for i, n := range []*bubbleNode{leader, first, second} {
				n.service.applies.set(6*time.Second + time.Duration((round+i)%3)*400*time.Millisecond)
			}
			_, err := leader.Apply(bounded(t), []byte("x"))
			must(t, err)
		}
		if elections := leader.Status().Term - term; elections > 0 {
			t.Errorf("there were %d elections", elections)
		}
	})
}

func TestLeaderThatHangsGivesWayToVotersThatAreSlowToReach(t *testing.T) {
	var far delay
	inBubble(t, func(c *raftonce.Config) {
		connect := c.Dial
		c.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			far.wait()
			return connect(ctx, addr)
		}
	}, func(t *testing.T, b *bubble) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		leader, _, _ := b.roles()
		far.set(600 * time.Millisecond)
		leader.disk.writes.set(forever)
		pending := accept(t, client, "x")
		b.within(time.Minute, "the ack", func() bool { return isClosed(pending.Done()) })
		wantReply(t, pending, "1")
	})
}

// The stall follows the lead here, as that of a backup or of a slow query does.
func TestSlowSnapshotThatEveryLeaderMeetsMovesTheLeadOnlyOnceToEach(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		first, _, _ := b.roles()
		term := first.Status().Term
		for range 20 {
			leader, _, _ := b.roles()
			leader.service.snapshots.set(8 * time.Second)
			must(t, leader.Backup(bounded(t), io.Discard))
			b.within(10*time.Second, "all to be ready again", b.allReady)
		}
		if elections := first.Status().Term - term; elections > 2 {
			t.Errorf("there were %d elections", elections)
		}
	})
}

func TestLeaderThatTheOthersCannotDoWithoutKeepsItsPlaceAndSaysThatItIsStuck(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, down, _ := b.roles()
		term := leader.Status().Term
		must(t, down.Close())
		leader.disk.writes.set(20 * time.Second)
		applyMany(t, leader, 1, 1)
		if leader.Status().Term != term || !strings.Contains(leader.log.String(), "cannot give way") {
			t.Errorf("it has gone from term %d to %d", term, leader.Status().Term)
		}
	})
}

// walls keeps some nodes from dialling some addresses.
type walls struct {
	mu    sync.Mutex
	links map[[2]string][]net.Conn // by the caller's ID and the address
	cut   map[[2]string]bool
}

func newWalls() *walls { return &walls{links: map[[2]string][]net.Conn{}, cut: map[[2]string]bool{}} }

func (w *walls) configure(c *raftonce.Config) {
	connect := c.Dial
	c.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := connect(ctx, addr)
		w.mu.Lock()
		defer w.mu.Unlock()
		if link := [2]string{c.ID, addr}; err == nil && w.cut[link] {
			return nil, errors.Join(syscall.EHOSTUNREACH, conn.Close())
		} else if err == nil {
			w.links[link] = append(w.links[link], conn)
		}
		return conn, err
	}
}

func (w *walls) build(from, to *bubbleNode) {
	w.mu.Lock()
	defer w.mu.Unlock()
	link := [2]string{from.id, to.Addr()}
	w.cut[link] = true
	for _, conn := range w.links[link] {
		_ = conn.Close()
	}
}

// bar fails new connections to n, and lets the open ones go on.
func (w *walls) bar(n *bubbleNode, callers ...*bubbleNode) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, caller := range callers {
		w.cut[[2]string{caller.id, n.Addr()}] = true
	}
}

func (w *walls) heal() {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.cut)
}

// isolate cuts n off from others, both ways.
func (w *walls) isolate(n *bubbleNode, others ...*bubbleNode) {
	for _, other := range others {
		w.build(n, other)
		w.build(other, n)
	}
}

func TestLeaderThatHangsGivesWayThoughItReachesOnlyOneOfTheOthers(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		leader, _, far := b.roles()
		walls.isolate(leader, far)
		leader.disk.writes.set(forever)
		pending := accept(t, client, "x")
		b.within(10*heartbeatTimeout, "the ack", func() bool { return isClosed(pending.Done()) })
		wantReply(t, pending, "1")
	})
}

func TestSlowLeaderKeepsItsPlaceIfItsSuccessorCouldNotAskForVotes(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		leader, near, far := b.roles()
		walls.build(leader, far)
		walls.build(near, far)
		time.Sleep(10 * heartbeatTimeout)
		term := leader.Status().Term
		leader.disk.writes.set(4 * time.Second)
		applyMany(t, leader, 1, 1)
		if leader.Status().Term != term {
			t.Errorf("it has gone from term %d to %d", term, leader.Status().Term)
		}
	})
}

func TestFollowerWhoseDiskHangsIsNotReadyAndTakesNoMoreAndMore(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, stuck, _ := b.roles()
		stuck.disk.writes.set(forever)
		for range 8 {
			_, err := leader.Apply(bounded(t), make([]byte, 1<<20))
			must(t, err)
		}
		time.Sleep(30 * time.Second)
		wantMention(t, stuck.Ready(), "its disk")
		open, received := stuck.open.Load(), stuck.received.Load()
		time.Sleep(5 * time.Minute)
		if open, received = stuck.open.Load()-open, stuck.received.Load()-received; open > 2 || received > 1<<20 {
			t.Errorf("in five minutes it has gained %d connections, and been sent %d bytes", open, received)
		}
		stuck.disk.writes.set(0)
		b.within(2*time.Second, "it to catch up", func() bool { return len(stuck.service.all()) == 8 })
	})
}

func TestLeaderWhoseServiceFallsFarBehindIsNotReadyBetweenItsEntriesEither(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		client := b.dial()
		defer func() { _ = client.Close() }()
		leader.service.applies.set(500 * time.Millisecond)
		const bursts, commands = 3, 30
		for range bursts {
			for range commands {
				accept(t, client, "x")
			}
			time.Sleep(2 * time.Second)
		}
		time.Sleep(5 * time.Second)
		b.within(time.Minute, "all to be applied", func() bool {
			ready, has := leader.Ready() == nil, len(leader.service.all())
			if ready && has < bursts*commands {
				t.Fatalf("it is ready with %d commands of %d", has, bursts*commands)
			}
			return has == bursts*commands
		})
	})
}

func TestAttachedLeaderWhoseDiskHangsIsNotReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config, disk, snapshots := raft.DefaultConfig(), &slowStore{InmemStore: raft.NewInmemStore()}, raft.NewInmemSnapshotStore()
		config.LocalID, config.Logger = "alone", hclog.NewNullLogger()
		addr, network := raft.NewInmemTransport("")
		wrapped := fsm.New(new(list), quiet)
		r, err := raft.NewRaft(config, wrapped, disk, disk, snapshots, network)
		must(t, err)
		defer func() { must(t, r.Shutdown().Error()) }()
		must(t, r.BootstrapCluster(raft.Configuration{Servers: []raft.Server{{ID: "alone", Address: addr}}}).Error())
		node, err := raftonce.Attach(r, wrapped, raftonce.AttachConfig{Logger: quiet})
		must(t, err)
		defer func() { must(t, node.Close()) }()
		time.Sleep(10 * time.Second)
		must(t, node.Ready())

		disk.writes.set(10 * time.Second)
		go func() { _, _ = node.Apply(t.Context(), []byte("x")) }()
		time.Sleep(6 * time.Second)
		wantMention(t, node.Ready(), "has committed nothing")
		disk.writes.set(0)
		time.Sleep(time.Second)
		must(t, node.Ready())
	})
}

func TestDeposedLeaderWhoseDiskMovesAgainIsNotReadyBeforeItHasCaughtUp(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		old, _, _ := b.roles()
		old.disk.writes.set(time.Minute)
		submit(t, client, "x", "1")
		for old.Raft().State() == raft.Leader {
			if old.Ready() == nil {
				t.Fatalf("it is ready with the commands %q", old.service.all())
			}
			time.Sleep(10 * time.Millisecond)
		}
		old.disk.writes.set(0)
	})
}
