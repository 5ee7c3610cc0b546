package test

import (
	"bytes"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

// propose runs cmd, and wants its position in a list as the response.
func propose(t testing.TB, m *ownMember, key, cmd string, position int) (index uint64) {
	t.Helper()
	future := m.node.Propose(key, []byte(cmd), patience)
	must(t, future.Error())
	if response, _ := future.Response().([]byte); string(response) != strconv.Itoa(position) {
		t.Fatalf("%q got the response %q; want %d", cmd, future.Response(), position)
	}
	return future.Index()
}

func wantVeryError(t testing.TB, future raft.Future, want error) {
	t.Helper()
	if err := future.Error(); err != want { //nolint:errorlint // Programs compare so.
		t.Errorf("got the error %v; want the very value %q", err, want)
	}
}

func noTrailing(c *raft.Config) { c.TrailingLogs = 0 }

func TestProposalRunsOnceThroughAFailoverASnapshotAndARestart(t *testing.T) {
	t.Parallel()
	c := &ownCluster{adopt: asGiven, tune: noTrailing}
	old := c.enabled(t, 3)
	index := propose(t, old, "key", "pay", 1)
	c.stop(old)
	leader := c.elect()
	if again := propose(t, leader, "key", "pay", 1); again != index {
		t.Errorf("the retry has index %d, and the first %d", again, index)
	}
	propose(t, leader, "", "twice", 2)
	propose(t, leader, "", "twice", 3)
	must(t, leader.raft.Snapshot().Error())
	must(t, c.start(old))
	c.wantEverywhere("pay", "twice", "twice")

	for _, m := range c.members {
		c.restart(m)
	}
	leader = c.elect()
	propose(t, leader, "key", "pay", 1)
	wantOutcome(t, leader.node.Propose("key", []byte("other"), patience).Error(), raftonce.ErrNotApplied, raftonce.ErrKeyReused)
}

func TestLogIsAsOnBareRaftUntilEnableAndARepeatedEnableAddsNothing(t *testing.T) {
	t.Parallel()
	m := (&ownCluster{adopt: asGiven}).found(t, 1)
	awaitReady(t, m.node)
	if index := propose(t, m, "", "a", 1); index != 3 || m.markedEntries(t) > 0 { // after the configuration, and the leader's no-op
		t.Errorf("the first command has index %d, and %d entries have Extensions", index, m.markedEntries(t))
	}
	must(t, m.node.Enable(bounded(t)))
	last := m.raft.LastIndex()
	if must(t, m.node.Enable(bounded(t))); m.raft.LastIndex() != last {
		t.Error("the second Enable has written an entry")
	}
}

func TestProposeFailsInRaftsOwnWords(t *testing.T) {
	t.Parallel()
	c := &ownCluster{adopt: asGiven}
	leader := c.found(t, 3)
	wantOutcome(t, leader.node.Propose("key", nil, patience).Error(), raftonce.ErrNotApplied, raftonce.ErrNotEnabled)
	wantOutcome(t, leader.node.Propose(strings.Repeat("k", 257), nil, patience).Error(), raftonce.ErrNotApplied, raftonce.ErrTooLarge)
	propose(t, leader, "", strings.Repeat("larger than any command with a key ", 1<<15), 1)
	follower := c.followerOf(leader)
	for _, key := range []string{"", "key"} {
		wantVeryError(t, follower.node.Propose(key, nil, patience), raft.ErrNotLeader)
	}
	must(t, follower.node.Close())
	for _, key := range []string{"", "key"} {
		wantVeryError(t, follower.node.Propose(key, nil, patience), raft.ErrRaftShutdown)
	}
}

func TestProposalsOfOneGoroutineWaitForNoneBeforeAndKeepTheirOrder(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	c := &ownCluster{adopt: func(m *ownMember, _ *ownParts) { m.fsm.then = g.list().then }}
	leader := c.enabled(t, 1)
	cmds := append([]string{"hold"}, numbered("cmd", 50)...)
	for i, cmd := range cmds {
		leader.node.Propose([]string{cmd, ""}[i%2], []byte(cmd), patience)
	}
	g.open()
	must(t, leader.raft.Barrier(patience).Error())
	wantItems(t, &leader.fsm.list, cmds...)
}

func TestProposeRunsAServiceToo(t *testing.T) {
	t.Parallel()
	c := &ownCluster{adopt: func(m *ownMember, p *ownParts) { p.fsm = fsm.New(&m.fsm.list, quiet) }}
	leader := c.found(t, 3)
	propose(t, leader, "key", "a", 1)
	propose(t, leader, "key", "a", 1)
	propose(t, leader, "", "b", 2)
	c.wantEverywhere("a", "b")
}

func TestOnlyUpgradeRaisesTheFormatOfAProgramsRaft(t *testing.T) {
	t.Parallel()
	c := &ownCluster{adopt: asGiven}
	leader := c.found(t, 3)
	formatOf := func(key string, position int) uint64 {
		var l raft.Log
		must(t, leader.bolt.GetLog(propose(t, leader, key, "cmd", position), &l))
		entry, err := wire.DecodeEntry(l.Extensions)
		must(t, err)
		return max(entry.Format, 1)
	}
	wantOutcome(t, leader.node.Upgrade(bounded(t)), raftonce.ErrNotApplied, raftonce.ErrNotEnabled)
	must(t, leader.node.Enable(bounded(t)))
	wantOutcome(t, c.followerOf(leader).node.Upgrade(bounded(t)), raftonce.ErrNotApplied, raft.ErrNotLeader)
	before := formatOf("a", 1)
	must(t, leader.node.Upgrade(bounded(t)))
	if after := formatOf("b", 2); before != 1 || after != wire.Format {
		t.Errorf("the format was %d after Enable, and %d after Upgrade", before, after)
	}
	must(t, startAlone(t, raftonce.Config{Service: newList()}).Upgrade(bounded(t)))
}

func TestTransportWithNoPreVoteElectsALeader(t *testing.T) {
	t.Parallel()
	c := &ownCluster{adopt: func(_ *ownMember, p *ownParts) { p.transport = struct{ raft.Transport }{p.transport} }}
	c.stop(c.found(t, 3))
	c.tune = func(c *raft.Config) {
		c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = 300*time.Millisecond, 300*time.Millisecond, 300*time.Millisecond
	}
	for _, m := range c.members {
		c.restart(m)
	}
	harness.WaitFor(t, "an election that nobody has called", func() bool { return c.members[0].raft.Leader() != "" })
}

func TestNewRaftRefusesAnFSMOnDiskThatIsNoDurable(t *testing.T) {
	t.Parallel()
	c := new(ownCluster)
	m := c.found(t, 1)
	must(t, m.raft.Apply([]byte("kept"), patience).Error())
	c.stop(m)
	c.adopt = func(_ *ownMember, p *ownParts) { p.config.NoSnapshotRestoreOnStart = true }
	wantNamed(t, c.start(m), "is no raftonce.Durable")
	c.adopt = func(_ *ownMember, p *ownParts) { p.log = nil }
	wantNamed(t, c.start(m), "nil")
	c.adopt = nil
	must(t, c.start(m))
	c.elect()
	c.wantEverywhere("kept")
}

// recoverAlone leaves one member, recovers it, and starts it again.
func (c *ownCluster) recoverAlone(m *ownMember, logged *townLog, recoverCluster func(ownParts, raft.Configuration) error) {
	for _, other := range c.members {
		c.stop(other)
	}
	c.members = []*ownMember{m}
	c.adopt = func(m *ownMember, p *ownParts) {
		spare := *p
		spare.fsm = new(ownFSM)
		must(c.t, recoverCluster(spare, raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(m.id), Address: raft.ServerAddress(m.id)}}}))
		p.logger = logged.logger()
	}
	must(c.t, c.start(m))
	c.elect()
}

func TestRecoverClusterKeepsKeysRunsNoRetryAndEndsSessions(t *testing.T) {
	t.Parallel()
	c, logged := &ownCluster{adopt: asGiven}, new(townLog)
	m := c.enabled(t, 3)
	client := dialWith(t, c.clientOf(m))
	for range 3 {
		propose(t, m, "key", "pay", 1)
	}
	c.recoverAlone(m, logged, func(p ownParts, alone raft.Configuration) error {
		return raftonce.RecoverCluster(p.config, p.fsm, p.log, m.bolt, p.snapshots, p.transport, alone, raftonce.AttachConfig{Logger: quiet})
	})
	propose(t, m, "key", "pay", 1)
	wantRestored(t, client)
	if c.wantEverywhere("pay"); strings.Contains(logged.String(), "ERROR") {
		t.Errorf("the node has logged:\n%s", logged)
	}
}

func TestRaftsOwnRecoveryWithTheBareFSMIsLoud(t *testing.T) {
	t.Parallel()
	c, logged := &ownCluster{adopt: asGiven}, new(townLog)
	m := c.enabled(t, 1)
	propose(t, m, "key", "pay", 1)
	c.recoverAlone(m, logged, func(p ownParts, alone raft.Configuration) error {
		return raft.RecoverCluster(p.config, p.fsm, p.log, m.bolt, p.snapshots, p.transport, alone)
	})
	logged.await(t, "keys and sessions are lost")
	wantOutcome(t, m.node.Propose("key", []byte("pay"), patience).Error(), raftonce.ErrNotApplied, raftonce.ErrNotEnabled)
}

// slowFSM takes a while for each command.
type slowFSM struct{ *ownFSM }

func (f slowFSM) Apply(l *raft.Log) any {
	elapse(100 * time.Millisecond)
	return f.ownFSM.Apply(l)
}

func TestLeaderIsNotReadyBeforeItHasReplayedItsLog(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a, want := newAdopter("n1"), numbered("cmd", 50)
		node := a.lead(t, new(ownFSM))
		for _, cmd := range want {
			must(t, node.Propose("", []byte(cmd), 0).Error())
		}
		must(t, node.Close())
		again := new(ownFSM)
		leaderAmong(t, a.start(t, slowFSM{again}))
		if got := again.all(); !slices.Equal(got, want) {
			t.Fatalf("it leads and is ready, with %d of %d acked commands", len(got), len(want))
		}
	})
}

// lateReader takes a while before its first byte.
type lateReader struct{ io.Reader }

func (r lateReader) Read(p []byte) (int, error) {
	elapse(20 * time.Millisecond)
	return r.Reader.Read(p)
}

type slowRestore struct{ *ownFSM }

func (f slowRestore) Restore(r io.ReadCloser) error {
	elapse(20 * time.Millisecond)
	return f.ownFSM.Restore(r)
}

func TestTwoRestoresInARowOfAnOlderClustersSnapshotsStopNoNode(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		other := newAdopter("other").lead(t, new(ownFSM))
		must(t, other.Propose("", []byte("a"), 0).Error())
		_, plain := snapshotOf(t, other.Raft())
		must(t, other.Enable(bounded(t)))
		for range 3000 {
			must(t, other.Raft().Barrier(0).Error())
		}
		applyKeyed(t, other, "b", "key")
		_, withTables := snapshotOf(t, other.Raft())

		node := newAdopter("n1").lead(t, slowRestore{new(ownFSM)})
		must(t, node.Enable(bounded(t)))
		for round := range 200 { // the leader's own entry races with the second
			for _, snapshot := range [][]byte{withTables, plain} {
				meta := &raft.SnapshotMeta{Version: raft.SnapshotVersionMax, Size: int64(len(snapshot))} // as from a file
				_ = node.Raft().Restore(meta, lateReader{bytes.NewReader(snapshot)}, 0)
			}
			if elapse(time.Second); node.Err() != nil {
				t.Fatalf("in round %d: %v", round, node.Err())
			}
		}
	})
}

func TestRestoreThatTheFSMRefusesStopsTheNodeAndNotTheProcess(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		node, bad := newAdopter("n1").lead(t, new(ownFSM)), []byte("no JSON")
		go func() {
			_ = node.Raft().Restore(&raft.SnapshotMeta{Version: 1, Size: int64(len(bad))}, bytes.NewReader(bad), 0)
		}()
		harness.Receive(t, "the node to stop", node.Done())
		wantNamed(t, node.Err(), "cannot restore a snapshot")
	})
}
