package transport_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/transport"
)

// A mend sends its snapshot through the guard, and raft never sees the answer. No lease deposes a lone voter.
func TestALoneVoterGoesOnAfterAMendIsAnsweredWithALaterTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		members := raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}, {ID: "b", Address: "b", Suffrage: raft.Nonvoter}}}
		start := func(id string, term uint64) (*raft.Raft, *transport.Guard, *raft.InmemTransport) {
			_, link := raft.NewInmemTransport(raft.ServerAddress(id))
			config, store, snapshots := raft.DefaultConfig(), raft.NewInmemStore(), raft.NewInmemSnapshotStore()
			config.LocalID, config.Logger = raft.ServerID(id), hclog.NewNullLogger()
			guard := transport.NewGuard(unpipelinedLink{link})
			check(t, raft.BootstrapCluster(config, store, store, snapshots, guard, members))
			check(t, store.SetUint64([]byte("CurrentTerm"), term))
			r, err := raft.NewRaft(config, new(raft.MockFSM), store, store, snapshots, guard)
			check(t, err)
			guard.Watch(r)
			t.Cleanup(func() { check(t, r.Shutdown().Error()) })
			return r, guard, link
		}
		a, guard, fromA := start("a", 1)
		b, _, fromB := start("b", 5) // it stood for election before it was demoted
		time.Sleep(10 * time.Second)
		fromA.Connect("b", fromB)
		fromB.Connect("a", fromA)
		req := &raft.InstallSnapshotRequest{
			RPCHeader:       raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("a"), Addr: []byte("a")},
			SnapshotVersion: raft.SnapshotVersionMax, Term: a.CurrentTerm(), Peers: []byte(raftapi.MendMark),
		}
		check(t, guard.InstallSnapshot("b", "b", req, new(raft.InstallSnapshotResponse), strings.NewReader("")))
		time.Sleep(2 * time.Minute)
		check(t, a.Apply([]byte("x"), 0).Error())
		time.Sleep(time.Minute)
		if a.LastIndex() != b.LastIndex() {
			t.Errorf("a is a %v in term %d at entry %d; b is in term %d at entry %d", a.State(), a.CurrentTerm(), a.LastIndex(), b.CurrentTerm(), b.LastIndex())
		}
	})
}

type unpipelinedLink struct{ *raft.InmemTransport }

func (unpipelinedLink) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// stalledDisk stores one more write once it hangs, as a log does that syncs in the background.
type stalledDisk struct {
	*raft.InmemStore
	hangs, unsynced atomic.Bool
	release         chan struct{}
}

func (d *stalledDisk) StoreLogs(logs []*raft.Log) error {
	if d.hangs.Load() && d.unsynced.Swap(true) {
		<-d.release
	}
	return d.InmemStore.StoreLogs(logs)
}

// syncingLink holds a follower's success back until the disk has synced, as a member's network does.
type syncingLink struct {
	unpipelinedLink
	disk      *stalledDisk
	loseVotes *atomic.Bool
}

func (l syncingLink) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	err := l.InmemTransport.AppendEntries(id, to, req, resp)
	if err == nil && resp.Success && len(req.Entries) > 0 && l.disk.unsynced.Load() {
		<-l.disk.release
	}
	return err
}

func (l syncingLink) RequestVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	if l.loseVotes.Load() {
		return errors.New("the request is lost")
	}
	return l.InmemTransport.RequestVote(id, to, req, resp)
}

// The stuck leader nominates a follower, whose first requests for votes are lost.
func TestALeaderWhoseSyncHangsLetsTheNodeWithALaterTermBeElected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			members   raft.Configuration
			links     []syncingLink
			nodes     []*raft.Raft
			loseVotes atomic.Bool
		)
		release := make(chan struct{})
		defer close(release)
		for _, id := range []string{"a", "b", "c"} {
			addr, link := raft.NewInmemTransport(raft.ServerAddress(id))
			members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(id), Address: addr})
			links = append(links, syncingLink{unpipelinedLink{link}, &stalledDisk{InmemStore: raft.NewInmemStore(), release: release}, &loseVotes})
		}
		for i, link := range links {
			for _, other := range links {
				link.Connect(other.LocalAddr(), other.InmemTransport)
			}
			config, snapshots, guard := raft.DefaultConfig(), raft.NewInmemSnapshotStore(), transport.NewGuard(link)
			config.LocalID, config.Logger = members.Servers[i].ID, hclog.NewNullLogger()
			check(t, raft.BootstrapCluster(config, link.disk, link.disk, snapshots, guard, members))
			r, err := raft.NewRaft(config, new(raft.MockFSM), link.disk, link.disk, snapshots, guard)
			check(t, err)
			guard.Watch(r)
			t.Cleanup(func() { check(t, r.Shutdown().Error()) })
			nodes = append(nodes, r)
		}
		time.Sleep(20 * time.Second)
		old := 0
		for nodes[old].State() != raft.Leader {
			old++
		}
		links[old].disk.hangs.Store(true)
		nodes[old].Apply([]byte("unsynced"), 0)
		time.Sleep(time.Second)
		nodes[old].Apply([]byte("stuck"), 0)
		time.Sleep(time.Second)
		nominee, third := (old+1)%3, (old+2)%3
		loseVotes.Store(true)
		order := &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
		check(t, links[old].TimeoutNow(members.Servers[nominee].ID, members.Servers[nominee].Address, order, new(raft.TimeoutNowResponse)))
		time.Sleep(100 * time.Millisecond)
		loseVotes.Store(false)
		time.Sleep(2 * time.Minute)
		if n, o := nodes[nominee], nodes[third]; n.State() != raft.Leader && o.State() != raft.Leader {
			t.Errorf("the nominee is a %v in term %d, and the third node a %v in term %d", n.State(), n.CurrentTerm(), o.State(), o.CurrentTerm())
		}
	})
}

// slowAndLater has a follower b that takes half a second over each part, and a follower c in a later term.
type slowAndLater struct {
	raft.Transport
	parts atomic.Int64
}

func (l *slowAndLater) AppendEntries(id raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	if id == "c" {
		resp.Term = req.Term + 1
		return nil
	}
	l.parts.Add(1)
	time.Sleep(500 * time.Millisecond)
	resp.Term, resp.Success = req.Term, true
	return nil
}

// Each part keeps its follower from voting, as a heartbeat would.
func TestALeaderThatHasHeardOfALaterTermSendsNoMorePartsOfALongRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, inner := raft.NewInmemTransport("a")
		link := &slowAndLater{Transport: inner}
		guard := transport.NewGuard(link)
		defer func() { check(t, guard.Close()) }()
		long, data := &raft.AppendEntriesRequest{Term: 1}, make([]byte, 512<<10)
		for i := range uint64(64) {
			long.Entries = append(long.Entries, &raft.Log{Term: 1, Index: i + 1, Data: data})
		}
		go func() { _ = guard.AppendEntries("b", "b", long, new(raft.AppendEntriesResponse)) }()
		time.Sleep(100 * time.Millisecond)
		check(t, guard.AppendEntries("c", "c", &raft.AppendEntriesRequest{Term: 1}, new(raft.AppendEntriesResponse)))
		link.parts.Store(0)
		time.Sleep(time.Minute)
		if sent := link.parts.Load(); sent > 0 {
			t.Errorf("it has sent %d more parts", sent)
		}
	})
}
