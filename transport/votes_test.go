package transport_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/transport"
)

// Raft stores a vote's term and then its candidate (hashicorp/raft#661).
func TestAVoteThatACrashToreElectsNoCandidateWithAShorterLog(t *testing.T) {
	for _, o := range []options{{}, {unguarded: true}} {
		c := startCluster(t, o)
		c.found()
		c.set(dropAll)
		term := c.a.CurrentTerm()
		check(t, c.b.stable.Set([]byte("LastVoteCand"), c.c.header().Addr))
		check(t, c.b.stable.SetUint64([]byte("LastVoteTerm"), term+1))

		ask := func(lastIndex uint64) bool {
			request := &raft.RequestVoteRequest{
				RPCHeader: c.c.header(), Term: term + 1, LastLogTerm: term, LastLogIndex: lastIndex, LeadershipTransfer: true,
			}
			var answer raft.RequestVoteResponse
			check(t, c.c.NetworkTransport.RequestVote(c.b.id, c.b.LocalAddr(), request, &answer))
			return answer.Granted
		}
		// The run without the guard is the control.
		if granted := ask(c.b.LastIndex() - 1); granted != o.unguarded {
			t.Errorf("with unguarded=%v, a candidate that lacks a committed entry got granted=%v", o.unguarded, granted)
		}
		if !ask(c.b.LastIndex()) {
			t.Errorf("with unguarded=%v, a candidate that has every entry was refused", o.unguarded)
		}
	}
}

func TestATornVoteIsCheckedEvenIfItsRequestComesBeforeWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := raft.DefaultConfig()
		config.LocalID, config.Logger = "b", hclog.NewNullLogger()
		store := raft.NewInmemStore()
		check(t, errors.Join(store.StoreLog(&raft.Log{Index: 1, Term: 1}),
			store.SetUint64([]byte("CurrentTerm"), 2), store.SetUint64([]byte("LastVoteTerm"), 2), store.Set([]byte("LastVoteCand"), []byte("c"))))
		_, inner := raft.NewInmemTransportWithTimeout("b", patience)
		inner.Connect("b", inner)
		guard := transport.NewGuard(inner)
		var vote raft.RequestVoteResponse
		answered := make(chan error)
		go func() {
			header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("c"), Addr: []byte("c")}
			answered <- inner.RequestVote("b", "b", &raft.RequestVoteRequest{RPCHeader: header, Term: 2}, &vote)
		}()

		time.Sleep(10 * time.Second) // as while raft restores its snapshot
		r, err := raft.NewRaft(config, &raft.MockFSM{}, store, store, raft.NewInmemSnapshotStore(), guard)
		check(t, err)
		defer func() { check(t, r.Shutdown().Error()) }()
		synctest.Wait()
		guard.Watch(r)
		if check(t, <-answered); vote.Granted {
			t.Error("a candidate with an empty log got the vote")
		}
	})
}

func TestAQuorumElectsALeaderThoughOneOfItMissedThePromotionOfTheOther(t *testing.T) {
	c := startCluster(t, options{})
	c.found()
	check(t, c.wait(c.a.DemoteVoter(c.c.id, 0, patience)))
	c.submit(c.a, 1, "one")
	c.catchUp(c.a, c.b, c.c)
	c.set(isolate(c.b.id))
	check(t, c.wait(c.a.AddVoter(c.c.id, c.c.LocalAddr(), 0, patience)))

	c.set(isolate(c.a.id))
	c.elect(c.c)
	c.submit(c.c, 2, "two")
}

func TestAVoterThatMissedAPromotionStillVotesOnceAndNotForARemovedNode(t *testing.T) {
	for _, promoted := range []string{"learner", "stranger"} {
		config := raft.DefaultConfig()
		config.LocalID, config.Logger = "voter", hclog.NewNullLogger()
		config.HeartbeatTimeout, config.ElectionTimeout = time.Hour, time.Hour
		_, inner := raft.NewInmemTransportWithTimeout("voter", patience)
		inner.Connect("voter", inner)
		store, guard := raft.NewInmemStore(), transport.NewGuard(inner)
		r, err := raft.NewRaft(config, &raft.MockFSM{}, store, store, raft.NewInmemSnapshotStore(), guard)
		check(t, err)
		t.Cleanup(func() { check(t, r.Shutdown().Error()) })
		guard.Watch(r)
		check(t, r.BootstrapCluster(raft.Configuration{Servers: []raft.Server{
			{ID: "voter", Address: "voter"}, {ID: "old", Address: "old"}, {ID: "learner", Address: "learner", Suffrage: raft.Nonvoter},
		}}).Error())
		header := func(id string) raft.RPCHeader {
			return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(id), Addr: []byte(id)}
		}

		var straw raft.RequestPreVoteResponse
		poll := &raft.RequestPreVoteRequest{RPCHeader: header(promoted), Term: 5, LastLogIndex: 9, LastLogTerm: 4}
		if err := inner.RequestPreVote("voter", "voter", poll, &straw); err != nil || !straw.Granted {
			t.Errorf("%s got the pre-vote %v and the error %v", promoted, straw.Granted, err)
		}
		for _, ask := range []struct {
			id      string
			last    uint64 // the index and the term
			granted bool
		}{{"removed", 1, false}, {promoted, 4, true}, {"old", 4, false}, {"another", 4, false}} {
			var vote raft.RequestVoteResponse
			request := &raft.RequestVoteRequest{RPCHeader: header(ask.id), Term: 5, LastLogIndex: ask.last, LastLogTerm: ask.last}
			if err := inner.RequestVote("voter", "voter", request, &vote); err != nil || vote.Granted != ask.granted {
				t.Errorf("%s got the vote %v and the error %v; want %v", ask.id, vote.Granted, err, ask.granted)
			}
		}
	}
}
