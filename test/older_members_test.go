package test

import (
	"errors"
	"io"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/storage"
)

// forgetfulHooks loses the answer to the first request that brings one follower a change of membership.
type forgetfulHooks struct {
	*spliceHooks
	to   *atomic.Pointer[string]
	lost func()
}

func (h forgetfulHooks) WrapTransport(below raft.Transport) raft.Transport {
	return forgetful{ruled{below, h.spliceHooks}, h}
}

// Stores leaves the node its own files, which outlast a restart.
func (forgetfulHooks) Stores(*storage.Stores) {}

type forgetful struct {
	ruled
	with forgetfulHooks
}

func (f forgetful) AppendEntries(id raft.ServerID, at raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	err := f.ruled.AppendEntries(id, at, req, resp)
	configures := slices.ContainsFunc(req.Entries, func(l *raft.Log) bool { return l.Type == raft.LogConfiguration })
	if to := f.with.to.Load(); err == nil && configures && to != nil && *to == string(id) {
		f.with.to.Store(nil)
		f.with.lost()
		return errors.New("the follower has died before it answered")
	}
	return err
}

func (f forgetful) InstallSnapshot(id raft.ServerID, at raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, content io.Reader) error {
	return f.call(id, nil, func() error { return f.Transport.InstallSnapshot(id, at, req, resp, content) })
}

// slowlyWritten is a service whose snapshots take their time, beside later commands.
type slowlyWritten struct {
	raftonce.Service
	writes *delay
}

func (s slowlyWritten) Snapshot() (io.WriterTo, error) {
	view, err := s.Service.Snapshot()
	return heldUpView{view, s.writes}, err
}

type heldUpView struct {
	view   io.WriterTo
	writes *delay
}

func (v heldUpView) WriteTo(w io.Writer) (int64, error) {
	v.writes.wait()
	return v.view.WriteTo(w)
}

// Raft makes an installed snapshot's members the latest, even if its log has later ones. It does not read
// those entries again when the leader repeats them, since it has them.
func TestFollowerKeepsTheMembersThatItsLogHasBeyondAnInstalledSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		founders := []string{"n1", "n2", "n3"}
		hooks, rule, loseTo := map[string]*spliceHooks{}, new(atomic.Pointer[routeRule]), new(atomic.Pointer[string])
		route := func(r routeRule) { rule.Store(&r) }
		var (
			toLate, writes delay
			late           *bubbleNode
		)
		b := &bubble{t: t, peers: street("bubble", "n1", "n2", "n3", "n4", "n5"), nodes: map[string]*bubbleNode{}}
		b.configure = func(c *raftonce.Config) {
			hooks[c.ID] = &spliceHooks{Listener: c.Listener, id: c.ID, rule: rule}
			c.Listener = forgetfulHooks{hooks[c.ID], loseTo, func() {
				route(func(_, to string, _ *raft.AppendEntriesRequest) bool { return to != late.id })
			}}
			c.Service, c.LogStore, c.StableStore = slowlyWritten{c.Service, &writes}, nil, nil
			if slices.Contains(founders, c.ID) {
				c.Peers = street("bubble", founders...)
			}
		}
		for id := range b.peers {
			b.nodes[id] = &bubbleNode{id: id, dir: t.TempDir(), disk: &slowStore{InmemStore: raft.NewInmemStore()}}
		}
		defer b.close()
		defer toLate.set(0)
		defer writes.set(0)
		for _, id := range founders {
			b.start(b.nodes[id])
		}
		leader, late, other := b.roles()
		b.within(time.Minute, "the founders", func() bool { return errors.Join(leader.Ready(), late.Ready(), other.Ready()) == nil })
		apply := func(n *bubbleNode, cmds ...string) {
			for _, cmd := range cmds {
				_, err := n.Apply(bounded(t), []byte(cmd))
				must(t, err)
			}
		}
		apply(leader, "first")
		time.Sleep(2 * time.Second)

		// One follower lags. The leader begins a snapshot, and two nodes join while that is written.
		toLate.set(forever)
		route(func(_, to string, req *raft.AppendEntriesRequest) bool {
			if to == late.id && req != nil && req.PrevLogEntry > 0 {
				toLate.wait()
			}
			return true
		})
		time.Sleep(300 * time.Millisecond)
		apply(leader, "a", "b")
		writes.set(forever)
		taken, snapshot := make(chan error, 1), hooks[leader.id].inside.Snapshot
		go func() { taken <- snapshot(64) }() // as many entries as the compactor keeps at least
		time.Sleep(100 * time.Millisecond)
		b.start(b.nodes["n4"])
		b.start(b.nodes["n5"])
		b.within(time.Minute, "five voters", func() bool { return len(votersOf(leader.Node)) == 5 })
		time.Sleep(time.Second)

		// The follower stores all that, and dies before it answers. The snapshot ends, and the follower returns.
		loseTo.Store(&late.id)
		toLate.set(0)
		b.within(time.Minute, "the lost answer", func() bool { return loseTo.Load() == nil })
		_ = hooks[late.id].inside.Crash()
		apply(leader, numbered("cmd", 70)...)
		writes.set(0)
		must(t, <-taken)
		b.start(late)
		rule.Store(nil)
		b.within(time.Minute, "all to be ready", func() bool { return b.allReady() && len(late.service.all()) == 73 })
		time.Sleep(time.Minute)
		if got, want := votersOf(late.Node), votersOf(leader.Node); !maps.Equal(got, want) {
			t.Errorf("%s has caught up and is ready, with the voters %v; the leader has %v", late.id, got, want)
		}
	})
}
