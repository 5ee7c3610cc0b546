package clustertest_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

// lateVotes stages an election in which one node, late, wins a term but does not
// hear so. Another wins a later term, late stands in that one too, and only then
// do its old votes arrive.
type lateVotes struct {
	late, winner string
	lie          bool              // hand the old votes to the calls of the later term
	pause        func()            // stops late's election timer
	release      chan struct{}     // lets the old votes go
	held         chan struct{}     // gets a value for each of them
	answered     chan struct{}     // and for each answer in the later term
	leads        map[string]signal // of late and winner

	mu            sync.Mutex
	first, second uint64 // the terms
	old           map[string]raft.RequestVoteResponse
	voters        int
}

type signal = chan uint64

func (v *lateVotes) rule(r clustertest.RPC) clustertest.Fate {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch req := r.Request.(type) {
	case *raft.AppendEntriesRequest:
		if v.first == 0 || req.Term < v.first {
			break
		}
		if v.second == 0 && r.From == v.winner {
			v.second = req.Term
		}
		offer(v.leads[r.From], req.Term)
		return clustertest.Fate{Drop: r.From == v.late || r.To == v.late}
	case *raft.RequestVoteRequest:
		if r.From != v.late {
			return clustertest.Fate{Drop: v.first != 0 && (r.To == v.late || len(v.old) < v.voters)}
		}
		resp, _ := r.Response.(*raft.RequestVoteResponse)
		return v.lateCall(r.To, req.Term, resp)
	}
	return clustertest.Fate{}
}

func (v *lateVotes) lateCall(voter string, term uint64, resp *raft.RequestVoteResponse) clustertest.Fate {
	if v.first == 0 {
		v.first = term
	}
	switch {
	case term != v.first && term != v.second:
		return clustertest.Fate{Drop: true}
	case resp == nil:
		if term == v.second {
			v.pause()
		}
	case term == v.first:
		v.old[voter] = *resp
		offer(v.held, struct{}{})
		return clustertest.Fate{Until: v.release}
	default:
		if v.lie {
			*resp = v.old[voter]
		}
		offer(v.answered, struct{}{})
	}
	return clustertest.Fate{}
}

func setTimeouts(t *testing.T, r *raft.Raft, timeout time.Duration) {
	cfg := r.ReloadableConfig()
	cfg.HeartbeatTimeout, cfg.ElectionTimeout = timeout, timeout
	if err := r.ReloadConfig(cfg); err != nil {
		t.Error(err)
	}
}

// A leader that lost its lease to a slow fsync would spoil the staged terms.
const usual, never = 1500 * time.Millisecond, time.Hour

func withoutPreVote(nodes int) clustertest.Config {
	return clustertest.Config{Nodes: nodes, Service: newList, Configure: func(cfg *raftonce.Config) {
		cfg.TuneRaft = func(c *raft.Config) {
			c.PreVoteDisabled = true
			c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = usual, usual, usual
		}
	}}
}

// stageLateVotes returns when the old votes have been released.
func stageLateVotes(t *testing.T, c *clustertest.Cluster, lie bool) (v *lateVotes, end func()) {
	winner := c.Leader()
	others := c.IDs(winner)
	for _, id := range others {
		setTimeouts(t, c.Node(id).Raft(), never)
	}
	// A node that still stands from the first election would be taken for late.
	for ctx, settled := bounded(t), false; !settled && ctx.Err() == nil; {
		c.MakeLeader(winner)
		term := c.Node(winner).Status().Term
		settled = !slices.ContainsFunc(others, func(id string) bool {
			status := c.Node(id).Status()
			return status.Leader != winner || status.Term != term || c.Node(id).Raft().State() != raft.Follower
		})
		if !settled {
			<-time.After(5 * time.Millisecond) // raft's state signals no change
		}
	}
	late := c.Node(others[0])
	v = &lateVotes{
		late: others[0], winner: winner, lie: lie, voters: len(others),
		pause:   func() { setTimeouts(t, late.Raft(), never) },
		release: make(chan struct{}), held: make(chan struct{}, len(others)), answered: make(chan struct{}, len(others)),
		leads: map[string]signal{others[0]: make(signal, 1), winner: make(signal, 1)},
		old:   map[string]raft.RequestVoteResponse{},
	}
	remove := c.OnRPC(v.rule)

	for ctx := bounded(t); late.Raft().State() != raft.Candidate && ctx.Err() == nil; {
		// This may time out on a busy machine. What counts is that late stands.
		_ = c.Node(winner).Raft().LeadershipTransferToServer(raft.ServerID(v.late), raft.ServerAddress(late.Addr())).Error()
	}
	for range v.voters {
		harness.Receive(t, "a vote of the first term", v.held)
	}
	v.mu.Lock()
	for voter, vote := range v.old {
		if !vote.Granted {
			t.Errorf("%s refused its vote in the first term, so it tests nothing", voter)
		}
	}
	v.mu.Unlock()

	harness.Receive(t, "a leader in a later term", v.leads[winner])
	setTimeouts(t, late.Raft(), usual)
	for range v.voters {
		harness.Receive(t, "an answer in the later term", v.answered)
	}
	close(v.release)
	return v, func() {
		remove()
		for _, id := range others {
			setTimeouts(t, c.Node(id).Raft(), usual)
		}
	}
}

func TestVotesHeldUntilALaterTermElectNobody(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{4, 9} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			t.Parallel()
			c := clustertest.Start(t, withoutPreVote(nodes))
			client := c.Dial("billing")
			appendAt(t, client, 1)

			v, end := stageLateVotes(t, c, false)
			appendAt(t, client, 2)
			if state := c.Node(v.late).Raft().State(); state != raft.Candidate || len(v.leads[v.late]) > 0 {
				t.Errorf("after its old votes arrived, %s is a %v, or has led", v.late, state)
			}
			end()
			appendAt(t, client, 3)
			identical(t, c)
		})
	}
}

// failures is a test whose failures and cleanups are another test's to look at.
type failures struct {
	*testing.T
	errors   []string
	cleanups []func()
}

func (f *failures) Cleanup(cleanup func()) { f.cleanups = append(f.cleanups, cleanup) }

func (f *failures) Errorf(format string, args ...any) {
	f.errors = append(f.errors, fmt.Sprintf(format, args...))
}

func (f *failures) end() string {
	for _, cleanup := range slices.Backward(f.cleanups) {
		cleanup()
	}
	f.cleanups = nil
	return strings.Join(f.errors, "\n")
}

func TestVoteHandedToTheWrongCallIsReportedAsTwoLeaders(t *testing.T) {
	t.Parallel()
	inner := &failures{T: t}
	defer inner.end()
	c := clustertest.Start(inner, withoutPreVote(4))
	identical(t, c)

	v, _ := stageLateVotes(t, c, true)
	term := harness.Receive(t, "a second leader", v.leads[v.late])
	want := fmt.Sprintf("term %d had two leaders: %s and %s", term, v.winner, v.late)
	if got := inner.end(); !strings.Contains(got, want) {
		t.Errorf("the test failed with %q, want %q", got, want)
	}
}
