package watch

import (
	"fmt"
	"maps"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/clustertest/internal/network"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/storage"
)

const (
	// maxSnapshots is how many a follower may install in a row, with no entry between them.
	// After one, a refusal of entries counts as another.
	maxSnapshots = 3
	// heldBudgets is a little under how much log a leader promises to hold back for a
	// follower, in units of Config.SnapshotBytes or of its state, if that is larger.
	heldBudgets = 6
)

// calls checks rules that show in raft's calls, long before a client could tell.
type calls struct {
	sim *rig.Simulation

	mu        sync.Mutex
	voters    map[network.Link]ballot
	shipments map[network.Link]shipment
	violation error
}

// ballot is where a voter's log ended when a request for its vote left.
type ballot struct {
	request *raft.RequestVoteRequest
	last    raftapi.Position
}

// shipment is a leader's run of snapshots to one follower.
type shipment struct {
	term, index uint64 // of the leader, and of the last snapshot
	size        int64  // of that snapshot
	count       int
}

func watchCalls(sim *rig.Simulation) *calls {
	c := &calls{sim: sim, voters: map[network.Link]ballot{}, shipments: map[network.Link]shipment{}}
	sim.Net.RPCs.Add(func(rpc network.RPC) network.Fate {
		c.mu.Lock()
		defer c.mu.Unlock()
		if err := c.see(rpc); c.violation == nil {
			c.violation = err
		}
		return network.Fate{}
	})
	return c
}

func (c *calls) see(rpc network.RPC) error {
	link := network.Link{From: rpc.From, To: rpc.To}
	switch resp := rpc.Response.(type) {
	case nil:
		if req, ok := rpc.Request.(*raft.RequestVoteRequest); ok {
			c.voters[link] = ballot{req, c.sim.Disk(rpc.To).Last()}
		}
	case *raft.RequestVoteResponse:
		if b := c.voters[link]; resp.Granted && b.request == rpc.Request {
			return c.checkVote(link, b)
		}
	case *raft.AppendEntriesResponse:
		req := rpc.Request.(*raft.AppendEntriesRequest)
		if s := c.shipments[link]; !resp.Success && s.term == req.Term && s.term == resp.Term {
			return c.count(link, s)
		}
		if resp.Success && len(req.Entries) > 0 {
			delete(c.shipments, link)
		}
	case *raft.InstallSnapshotResponse:
		// Noise may lose this answer, and the leader would rightly try again.
		if resp.Success && !c.sim.Net.State().NoisyRPCs {
			return c.checkSnapshot(link, rpc.Request.(*raft.InstallSnapshotRequest))
		}
	}
	return nil
}

// checkVote takes the voter's log both before and after the call, since either may differ
// from the one that it voted by.
func (c *calls) checkVote(link network.Link, b ballot) error {
	candidate, after := raftapi.Position{Term: b.request.LastLogTerm, Index: b.request.LastLogIndex}, c.sim.Disk(link.To).Last()
	if candidate.Compare(b.last) < 0 && candidate.Compare(after) < 0 {
		return fmt.Errorf("in term %d, %s voted for %s, whose log ends at %+v, behind its own at %+v", b.request.Term, link.To, link.From, candidate, b.last)
	}
	return nil
}

func (c *calls) checkSnapshot(link network.Link, req *raft.InstallSnapshotRequest) error {
	s := c.shipments[link]
	if s.term != req.Term || (s.index != req.LastLogIndex && !c.keepsLog(link.From, s.index, min(s.size, req.Size))) {
		s.count = 0
	}
	return c.count(link, shipment{req.Term, req.LastLogIndex, req.Size, s.count})
}

func (c *calls) count(link network.Link, s shipment) error {
	s.count++
	if c.shipments[link] = s; s.count > maxSnapshots {
		return fmt.Errorf("%s has taken no entry from %s, after %d snapshots and refusals in a row", link.To, link.From, s.count)
	}
	return nil
}

// keepsLog reports whether a leader has promised to hold back what follows a snapshot that it has sent.
func (c *calls) keepsLog(id string, index uint64, stateBytes int64) bool {
	budget := max(c.sim.SnapshotBytes(), int(stateBytes))
	return c.sim.Kind == rig.Started && c.sim.Disk(id).BytesAfter(index, storage.EntryCost)/heldBudgets <= budget
}

func (c *calls) excuseAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.shipments)
}

// look excuses the snapshots to a follower that its leader may have taken for gone.
func (c *calls) look(troubles []Trouble) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range troubles {
		if t.Harm == Out || t.Harm == Flaky {
			maps.DeleteFunc(c.shipments, func(l network.Link, _ shipment) bool { return l.From == t.Host || l.To == t.Host })
		}
	}
	return c.violation
}
