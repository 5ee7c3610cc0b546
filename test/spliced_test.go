package test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/transport"
)

// routeRule decides on one of raft's calls, and may take its time. req is nil for a vote.
type routeRule func(from, to string, req *raft.AppendEntriesRequest) (passes bool)

// spliceHooks has a node's log in segments, with one read that can be made slow.
type spliceHooks struct {
	net.Listener
	id     string
	rule   *atomic.Pointer[routeRule]
	inside harness.Inside

	slowIndex atomic.Uint64 // the next read of this entry waits for slowRead
	slowRead  delay
}

func (h *spliceHooks) WrapTransport(below raft.Transport) raft.Transport { return ruled{below, h} }
func (*spliceHooks) Now() time.Time                                      { return time.Now() }
func (h *spliceHooks) Started(inside harness.Inside)                     { h.inside = inside }
func (h *spliceHooks) Stores(s *storage.Stores) {
	s.Segments = harness.NewFiles().Dir(func(harness.Change) error { return nil })
	s.WrapLog = func(log raft.LogStore) raft.LogStore { return slowlyRead{log, h} }
}

type slowlyRead struct {
	raft.LogStore
	hooks *spliceHooks
}

func (l slowlyRead) GetLog(index uint64, into *raft.Log) error {
	if index != 0 && l.hooks.slowIndex.CompareAndSwap(index, 0) {
		l.hooks.slowRead.wait()
	}
	return l.LogStore.GetLog(index, into)
}

type ruled struct {
	raft.Transport
	hooks *spliceHooks
}

func (r ruled) call(to raft.ServerID, req *raft.AppendEntriesRequest, do func() error) error {
	if rule := r.hooks.rule.Load(); rule != nil && !(*rule)(r.hooks.id, string(to), req) {
		return errors.New("cut off")
	}
	return do()
}

func (r ruled) Close() error { return r.Transport.(raft.WithClose).Close() }

func (r ruled) AppendEntries(id raft.ServerID, at raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	return r.call(id, req, func() error { return r.Transport.AppendEntries(id, at, req, resp) })
}

func (r ruled) RequestVote(id raft.ServerID, at raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return r.call(id, nil, func() error { return r.Transport.RequestVote(id, at, req, resp) })
}

func (r ruled) RequestPreVote(id raft.ServerID, at raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return r.call(id, nil, func() error { return r.Transport.(raft.WithPreVote).RequestPreVote(id, at, req, resp) })
}

// Raft reads a request's entries one by one, and does not wait for that when it steps down. If its log is
// cut and written again between two reads, the request has the start of one history and the end of another.
func TestDeposedLeaderSendsNoRequestThatIsSplicedFromTwoLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ids := []string{"n1", "n2", "n3", "n4", "n5"}
		hooks, rule := map[string]*spliceHooks{}, new(atomic.Pointer[routeRule])
		route := func(r routeRule) { rule.Store(&r) }
		b := &bubble{t: t, peers: street("bubble", ids...), nodes: map[string]*bubbleNode{}, configure: func(c *raftonce.Config) {
			hooks[c.ID] = &spliceHooks{Listener: c.Listener, id: c.ID, rule: rule}
			c.Listener = hooks[c.ID]
		}}
		for _, id := range ids {
			b.nodes[id] = &bubbleNode{id: id, dir: t.TempDir(), disk: &slowStore{InmemStore: raft.NewInmemStore()}}
		}
		var toLate, toRest delay
		defer b.close()
		defer func() {
			toLate.set(0)
			toRest.set(0)
			for _, h := range hooks {
				h.slowRead.set(0)
			}
		}()
		for _, id := range ids {
			b.start(b.nodes[id])
		}
		b.within(time.Minute, "all to be ready", b.allReady)
		leaderOf := func(ids []string) (leader *bubbleNode) {
			b.within(time.Minute, "a leader", func() bool {
				i := slices.IndexFunc(ids, func(id string) bool { return b.nodes[id].Raft().State() == raft.Leader })
				leader = b.nodes[ids[max(i, 0)]]
				return i >= 0
			})
			return leader
		}
		apply := func(n *bubbleNode, cmds ...string) {
			for _, cmd := range cmds {
				_, err := n.Apply(bounded(t), []byte(cmd))
				must(t, err)
			}
		}
		old := leaderOf(ids)
		rest := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id == old.id })
		late, rest := b.nodes[rest[3]], rest[:3]
		apply(old, "first")
		time.Sleep(2 * time.Second)
		committed := old.Raft().LastIndex()

		// The leader's entries are held up, so it gathers some that never commit.
		toLate.set(forever)
		toRest.set(forever)
		route(func(from, to string, req *raft.AppendEntriesRequest) bool {
			if from != old.id || req == nil || req.PrevLogEntry == 0 {
				return true
			}
			if to == late.id {
				toLate.wait()
				return true
			}
			toRest.wait()
			return false
		})
		time.Sleep(200 * time.Millisecond)
		for _, cmd := range []string{"never 1", "never 2", "never 3", "never 4"} {
			go func() { _, _ = old.Apply(context.Background(), []byte(cmd)) }()
			time.Sleep(20 * time.Millisecond)
		}
		must(t, hooks[old.id].inside.Snapshot(0)) // any compaction empties the cache of entries

		// It reads three of them for one follower, and the read of the fourth is slow.
		hooks[old.id].slowRead.set(forever)
		hooks[old.id].slowIndex.Store(committed + 4)
		toLate.set(0)
		b.within(time.Second, "the slow read", func() bool { return hooks[old.id].slowIndex.Load() == 0 })

		// The other three elect a leader, who reaches the old one but not that follower.
		route(func(from, to string, _ *raft.AppendEntriesRequest) bool {
			if from == late.id || to == late.id {
				return from == old.id
			}
			return from != old.id
		})
		next := leaderOf(rest)
		apply(next, "acked 1", "acked 2", "acked 3")
		b.within(time.Minute, "the old leader to follow", func() bool { return slices.Contains(old.service.all(), "acked 3") })
		hooks[old.id].slowRead.set(0)
		time.Sleep(time.Second)

		// The lead moves once more, and the network heals.
		third := rest[(slices.Index(rest, next.id)+1)%3]
		must(t, next.Raft().LeadershipTransferToServer(raft.ServerID(third), raft.ServerAddress(b.peers[third])).Error())
		time.Sleep(2 * time.Second)
		rule.Store(nil)
		next = leaderOf(rest)
		apply(next, "last")
		b.within(time.Minute, "the follower to catch up", func() bool { return late.Raft().AppliedIndex() >= next.Raft().LastIndex() })
		time.Sleep(time.Second)
		if got, want := late.service.all(), next.service.all(); !slices.Equal(got, want) {
			t.Errorf("%s has applied %q, and the leader %q; it says that it diverged at %d, and is ready unless: %v",
				late.id, got, want, late.Status().DivergedAt, late.Ready())
		}
	})
}

// countingLink notes what it is sent.
type countingLink struct {
	raft.Transport
	sent  []string
	first func()
}

func (l *countingLink) AppendEntries(_ raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	if l.sent = append(l.sent, "entries"); len(l.sent) == 1 {
		l.first()
	}
	resp.Term, resp.Success = req.Term, true
	return nil
}

func (l *countingLink) InstallSnapshot(_ raft.ServerID, _ raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, _ io.Reader) error {
	l.sent = append(l.sent, "snapshot")
	resp.Term, resp.Success = req.Term, true
	return nil
}

func TestGuardSendsNoPartAndNoSnapshotOfALeaderThatHasSteppedDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stores := newOwnStores(t)
		r, err := raft.NewRaft(stores.conf, new(ownFSM), stores.log, stores.log, stores.snapshots, stores.transport())
		must(t, err)
		defer func() { must(t, r.Shutdown().Error()) }()
		<-r.LeaderCh()
		time.Sleep(time.Second)
		term := r.CurrentTerm()
		link := &countingLink{Transport: stores.transport(), first: func() {
			r.AddVoter("b", "b", 0, 0) // who never answers
			<-r.LeaderCh()
		}}
		guard := transport.NewGuard(link)
		defer func() { must(t, guard.Close()) }()
		guard.Watch(r)
		large := make([]byte, 1<<20)
		req := &raft.AppendEntriesRequest{Term: term, Entries: []*raft.Log{{Index: 1, Data: large}, {Index: 2, Data: large}, {Index: 3, Data: large}}}
		_ = guard.AppendEntries("c", "c", req, new(raft.AppendEntriesResponse))
		_ = guard.InstallSnapshot("c", "c", &raft.InstallSnapshotRequest{Term: term, LastLogIndex: 1, LastLogTerm: term + 2}, new(raft.InstallSnapshotResponse), new(bytes.Buffer))
		if !slices.Equal(link.sent, []string{"entries"}) {
			t.Errorf("as a %v it has gone on to send %q", r.State(), link.sent[1:])
		}
	})
}
