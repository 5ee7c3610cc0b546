package test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

func TestTimersFireByTimeAndThenInTheOrderSet(t *testing.T) {
	t.Parallel()
	service := newScript()
	node := startAlone(t, raftonce.Config{Service: service})
	client := dial(t, node.Addr())
	perform(t, client,
		"timer d 4h last;timer z 2h tie1;timer a 2h tie2;timer m 2h tie3;timer b 1h first",
		"timer moved 30m early;timer cancelled 30m never;timer distant 100h distant",
		"timer moved 3h moved")
	submit(t, client, "cancel cancelled", "true")
	submit(t, client, "cancel cancelled", "false")
	service.wantArrivals(t, raftonce.FromTimer)

	setLogTime(t, node, time.Now().Add(5*time.Hour))
	service.wantArrivals(t, raftonce.FromTimer, "first", "tie1", "tie2", "tie3", "moved", "last")
	submit(t, client, "cancel b", "false")
	if timers := node.Status().Timers; timers != 1 {
		t.Errorf("%d timers are left; want 1", timers)
	}
}

func TestTimerFiresWithNoClientConnected(t *testing.T) {
	t.Parallel()
	service := newScript()
	node := startAlone(t, raftonce.Config{Service: service})
	_, err := node.Apply(bounded(t), []byte("timer k 50ms alone"))
	must(t, err)
	service.wantArrivals(t, raftonce.FromTimer, "alone")
}

// Ticks would fire each timer too, but a second apart: the chain would outlast
// the test's patience.
func TestTimersArePunctualByALogTimeThatIsAheadOfTheWallClock(t *testing.T) {
	t.Parallel()
	const links, delay = 100, 2 * time.Millisecond
	var (
		service  = newList()
		due      time.Time
		early    atomic.Bool
		finished = make(chan struct{})
	)
	service.then = func(c *raftonce.Context, _ string) ([]byte, error) {
		early.CompareAndSwap(false, c.Now().Before(due))
		if due = c.Now().Add(delay); service.applyCalls() <= links {
			c.Schedule("chain", due, nil)
		} else {
			close(finished)
		}
		return nil, nil
	}
	node := startAlone(t, raftonce.Config{Service: service})
	setLogTime(t, node, time.Now().Add(24*time.Hour))
	_, err := node.Apply(bounded(t), []byte("start"))
	must(t, err)
	harness.Receive(t, "the chain of timers to end", finished)
	if early.Load() {
		t.Error("a timer fired before Now had reached it")
	}
}

func TestTimerThatReschedulesItselfForNowDoesNotStopTheCluster(t *testing.T) {
	t.Parallel()
	service := &list{then: func(c *raftonce.Context, cmd string) ([]byte, error) {
		switch cmd {
		case "spin":
			c.Schedule("spin", time.Time{}, []byte("spin"))
		case "set":
			c.Schedule("other", c.Now(), []byte("other"))
		case "stop":
			return strconv.AppendBool(nil, c.Cancel("spin")), nil
		}
		return nil, nil
	}}
	node := startAlone(t, raftonce.Config{Service: service})
	client := dial(t, node.Addr())
	perform(t, client, "spin", "set")
	harness.WaitFor(t, "both timers to fire", func() bool { return service.applyCalls() > 20 && slices.Contains(service.all(), "other") })

	submit(t, dial(t, node.Addr()), "stop", "true")
	if timers := node.Status().Timers; timers != 0 {
		t.Errorf("%d timers are left", timers)
	}
}

func TestNodeThatLearnedOfATimerBySnapshotFiresItOnceWhenItLeads(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, cmd string) *clustertest.Cluster {
		c := startCluster(t, clustertest.Config{Service: scripts, Configure: func(c *raftonce.Config) {
			if c.Limits.MaxBacklogBytes = 100; c.ID == "n3" {
				c.Effects = func(context.Context, raftonce.Effect) error { return nil }
			}
		}})
		c.MakeLeader("n1")
		c.Kill("n3")
		perform(t, c.Dial("client"), cmd)
		must(t, c.CheckReplicas())
		c.Snapshot("n1")
		c.Snapshot("n2")
		scriptOf(c, "n1").wantArrivals(t, raftonce.FromTimer)
		c.Restart("n3")
		must(t, c.CheckReplicas())
		if calls := scriptOf(c, "n3").applyCalls(); calls != 0 {
			t.Fatalf("n3 ran %d commands itself", calls)
		}
		c.MakeLeader("n3")
		return c
	}
	finish := func(t *testing.T, c *clustertest.Cluster) {
		scriptOf(c, "n3").wantArrivals(t, raftonce.FromTimer, "rang")
		c.MakeLeader("n2")
		perform(t, c.Dial("later"), "after another election")
		wantArrivalsEverywhere(t, c, raftonce.FromTimer, "rang")
	}

	t.Run("before it is due", func(t *testing.T) {
		t.Parallel()
		c := start(t, "timer k 1h rang")
		scriptOf(c, "n3").wantArrivals(t, raftonce.FromTimer)
		setLogTimeOf(t, c, time.Now().Add(time.Hour))
		finish(t, c)
	})
	// An effect that only n3 can handle clogs the state, and so keeps the others
	// from firing the timer.
	t.Run("after", func(t *testing.T) {
		t.Parallel()
		finish(t, start(t, "timer k 0s rang;effect "+strings.Repeat("x", 1000)))
	})
}

// setLogTimeOf is setLogTime for a cluster whose leader may change.
func setLogTimeOf(t *testing.T, c *clustertest.Cluster, to time.Time) {
	t.Helper()
	harness.WaitFor(t, "a leader to take the entry", func() bool {
		return c.Node(c.Leader()).Raft().Apply(entryAt(to), patience).Error() == nil
	})
}

// trapNextEntry lets the entry with cmd commit, and no later one of its leader.
func trapNextEntry(c *clustertest.Cluster, cmd string) *trap {
	tr := &trap{sprung: make(chan struct{})}
	spring := sync.OnceFunc(func() { close(tr.sprung) })
	tr.remove = c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		request, ok := rpc.Request.(*raft.AppendEntriesRequest)
		switch victim := tr.victim.Load(); {
		case carries(rpc, cmd):
			tr.victim.CompareAndSwap(nil, &rpc.From)
		case ok && len(request.Entries) > 0 && victim != nil && *victim == rpc.From:
			spring()
			return clustertest.Fate{Drop: true}
		}
		return pass
	})
	return tr
}

func TestTimerWhoseEntryFailedFiresOnceWhenTheSameNodeLeadsAgain(t *testing.T) {
	t.Parallel()
	for name, overwritten := range map[string]bool{"at once": false, "after another leader": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, clustertest.Config{Service: scripts})
			client, trap := c.Dial("client"), trapNextEntry(c, "timer k")
			accept(t, client, "timer k 0s rang")
			victim := trap.awaitVictim(t)

			allowOthers := c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
				_, vote := rpc.Request.(*raft.RequestVoteRequest)
				_, preVote := rpc.Request.(*raft.RequestPreVoteRequest)
				return clustertest.Fate{Drop: (vote || preVote) && rpc.From != victim && !overwritten}
			})
			c.Partition(victim)
			harness.WaitFor(t, "the leader to step down", func() bool { return c.Node(victim).Raft().State() != raft.Leader })
			if overwritten {
				scriptOf(c, c.Leader()).wantArrivals(t, raftonce.FromTimer, "rang")
			}
			trap.remove()
			c.Heal()
			c.Leader()
			allowOthers()
			c.MakeLeader(victim)

			perform(t, client, "after")
			wantArrivalsEverywhere(t, c, raftonce.FromTimer, "rang")
		})
	}
}

// Not parallel: raft's timeouts should have to stand up to this test's load only.
func TestCommandsGetThroughAndTheLeaderStaysWhile100000TimersFallDue(t *testing.T) {
	const timers = 100_000
	c := startCluster(t, clustertest.Config{
		Service: func(string) raftonce.Service {
			return &list{then: func(c *raftonce.Context, cmd string) ([]byte, error) {
				for i := 0; cmd == "set" && i < timers; i++ {
					c.Schedule(strconv.Itoa(i), c.Now(), []byte("due"))
				}
				return nil, nil
			}}
		},
		Configure: func(c *raftonce.Config) {
			withStreamWindow(c)
			c.TuneRaft = func(c *raft.Config) {
				standard := raft.DefaultConfig()
				c.HeartbeatTimeout, c.ElectionTimeout = standard.HeartbeatTimeout, standard.ElectionTimeout
				c.LeaderLeaseTimeout = c.HeartbeatTimeout
			}
		},
	})
	commands := startStream(t, c.Dial("steady"), func(n int) string { return fmt.Sprint("command", n) })
	commands.awaitProgress()
	id := c.Leader()
	leader := c.Node(id)
	term := leader.Status().Term

	perform(t, c.Dial("setter"), "set")
	harness.WaitFor(t, "the timers to fire", func() bool { return leader.Status().Timers == 0 })
	commands.awaitProgress()
	commands.end()

	fired, between := 0, 0
	for _, item := range listOf(c, id).all() {
		if item == "due" {
			fired++
		} else if fired > 0 && fired < timers {
			between++
		}
	}
	if fired != timers || between == 0 {
		t.Errorf("%d timers fired, with %d commands between the first and the last", fired, between)
	}
	for _, id := range c.IDs() {
		if now := c.Node(id).Status().Term; now > term {
			t.Errorf("%s went from term %d to %d", id, term, now)
		}
	}
}

func TestAnIdleLeaderTicksAgainForATimerInARestoredSnapshot(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newScript()})
	_, err := node.Apply(bounded(t), []byte("timer k 1h restored"))
	must(t, err)
	taken := node.Raft().Snapshot()
	must(t, taken.Error())
	meta, snapshot, err := taken.Open()
	must(t, err)
	defer func() { _ = snapshot.Close() }()

	idle := startAlone(t, raftonce.Config{Service: newScript()})
	harness.WaitFor(t, "the other node to be ready", func() bool { return idle.Ready() == nil })
	must(t, idle.Raft().Restore(meta, snapshot, patience))
	harness.WaitFor(t, "the leader to go on from the snapshot", func() bool { return idle.Status().Applied > meta.Index })
}
