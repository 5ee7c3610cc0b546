package watch

import (
	"context"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/clustertest/internal/disk"
	"github.com/raftonce/raftonce/clustertest/internal/network"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// scene is what a watch is shown: three sound nodes, of which n1 leads, and one client.
type scene struct {
	nodes    map[string]rig.Vitals
	troubles []Trouble
	starved  bool // the client gets no answers
}

func (s *scene) change(id string, edit func(*rig.Vitals)) {
	node := s.nodes[id]
	edit(&node)
	s.nodes[id] = node
}

// idle returns a watch on a simulation in which no node runs.
func idle(t *testing.T, answered func() map[string]time.Time) *Watch {
	sim, err := rig.NewSimulation(rig.Config{Nodes: 3, Tempo: tempo.Tempo{Heartbeat: time.Second}}, rig.Started, rig.Hardware{Latency: 1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = sim.Close() })
	return New(Config{Sim: sim, Answered: answered})
}

// play shows a watch the scene once a second, for five minutes, and returns its first complaint.
func play(t *testing.T, flaw func(*scene)) error {
	answered := time.Now()
	w := idle(t, func() map[string]time.Time { return map[string]time.Time{"c1": answered} })
	w.Begin()
	for index := range uint64(300) {
		sound := rig.Vitals{Ready: true, Term: 1, Committed: index, Applied: index, Stored: index}
		s := &scene{nodes: map[string]rig.Vitals{"n1": sound, "n2": sound, "n3": sound}}
		s.change("n1", func(v *rig.Vitals) { v.Leads = true })
		if flaw(s); !s.starved {
			answered = time.Now()
		}
		if err := w.judge(s.troubles, s.nodes); err != nil {
			return err
		}
		time.Sleep(time.Second)
	}
	return nil
}

func TestEachCheckFailsWhenItShouldAndOnlyThen(t *testing.T) {
	n2 := func(edit func(*rig.Vitals), troubles ...Trouble) func(*scene) {
		return func(s *scene) {
			s.change("n2", edit)
			s.troubles = troubles
		}
	}
	starved := func(troubles ...Trouble) func(*scene) {
		return func(s *scene) { s.starved, s.troubles = true, troubles }
	}
	stuck := func(v *rig.Vitals) { v.Ready, v.Applied, v.Stored = false, 0, 0 }
	hung := func(work rig.Work) func(*rig.Vitals) {
		return func(v *rig.Vitals) { v.Stalls = map[rig.Work]time.Duration{work: time.Minute} }
	}
	for _, test := range []struct {
		story string
		flaw  func(*scene)
		want  string
	}{
		{"all is well", func(*scene) {}, ""},
		{"nothing commits", starved(), "c1 has had no answer"},
		{"nothing commits while the leader hangs", starved(Trouble{Host: "n1"}), "c1 has had no answer"},
		{"nothing commits with no quorum", starved(Trouble{Host: "n2"}, Trouble{Host: "n3"}), ""},
		{"the client is cut off", starved(Trouble{Host: "c1"}), ""},
		{"a sound node stays behind", n2(stuck), "has not caught up"},
		{"a node that is cut off stays behind", n2(stuck, Trouble{Host: "n2"}), ""},
		{"nothing crosses a narrow link", n2(stuck, Trouble{Host: "n2", Harm: Narrow, Rate: 1 << 20}), "n2 has stayed at entry 0"},
		{"a node is ready far behind", n2(func(v *rig.Vitals) { v.Applied = 0 }), "n2 says that it is ready at entry 0"},
		{"a node is ready far behind, and the leader comes and goes", func(s *scene) {
			if s.change("n2", func(v *rig.Vitals) { v.Applied = 0 }); s.nodes["n1"].Applied%15 == 14 {
				delete(s.nodes, "n1")
			}
		}, "n2 says that it is ready at entry 0"},
		{"a new leader knows of entries that are not ours, and of no later one", func(s *scene) {
			for _, id := range []string{"n1", "n2"} {
				s.change(id, func(v *rig.Vitals) { v.Applied, v.Committed = 1, 2 })
			}
			s.change("n3", func(v *rig.Vitals) { v.Applied = 3 })
		}, ""},
		{"a node is ready while its disk hangs", n2(hung(rig.Writing)), "ready, while each write is slow"},
		{"a node is ready while it writes a snapshot", n2(hung(rig.Persisting)), ""},
		{"connections pile up", n2(func(v *rig.Vitals) { v.Connections = 1000 }), "1000 connections"},
		{"snapshots pile up", n2(func(v *rig.Vitals) { v.OpenSnapshots = 100 }), "100 snapshots"},
	} {
		synctest.Test(t, func(t *testing.T) { wantComplaint(t, test.story, play(t, test.flaw), test.want) })
	}
}

func wantComplaint(t *testing.T, story string, got error, want string) {
	t.Helper()
	if (got == nil) != (want == "") || (got != nil && !strings.Contains(got.Error(), want)) {
		t.Errorf("%s: got %v; want %q", story, got, want)
	}
}

func TestGoroutinesThatPileUpAreBlamedOnTheirNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pprof.Do(t.Context(), rig.Labels("leaky"), func(ctx context.Context) {
			for range maxGoroutines + 1 {
				go func() { <-ctx.Done() }()
			}
		})
		synctest.Wait()
		err := play(t, func(s *scene) { s.change("n2", func(v *rig.Vitals) { v.Life = "leaky" }) })
		wantComplaint(t, "they pile up", err, "n2 has")
	})
}

func TestAVoteForAShorterLogIsSeenAtOnce(t *testing.T) {
	w := idle(t, nil)
	stores := w.sim.Disk("n2").Mount(disk.Options{Delay: func(disk.Store) {}}).Stores(false)
	if err := stores.WrapLog(stores.Log).StoreLogs([]*raft.Log{{Index: 9, Term: 2}}); err != nil {
		t.Fatal(err)
	}
	for last, want := range map[uint64]string{9: "", 8: "n2 voted for n1"} {
		call := network.RPC{From: "n1", To: "n2", Request: &raft.RequestVoteRequest{Term: 3, LastLogTerm: 2, LastLogIndex: last}}
		wantComplaint(t, "the request", w.calls.see(call), "")
		call.Response = &raft.RequestVoteResponse{Granted: true}
		wantComplaint(t, "the vote", w.calls.see(call), want)
	}
}

func TestALoopOfSnapshotsIsSeen(t *testing.T) {
	w := idle(t, nil)
	snapshot := network.RPC{From: "n1", To: "n2", Request: &raft.InstallSnapshotRequest{Term: 1}, Response: &raft.InstallSnapshotResponse{Success: true}}
	entry := network.RPC{From: "n1", To: "n2", Request: &raft.AppendEntriesRequest{Entries: make([]*raft.Log, 1)}, Response: &raft.AppendEntriesResponse{Success: true}}
	for range 2 {
		wantComplaint(t, "an entry", w.calls.see(entry), "")
		for range maxSnapshots {
			wantComplaint(t, "a few snapshots", w.calls.see(snapshot), "")
		}
	}
	refusal := network.RPC{From: "n1", To: "n2", Request: &raft.AppendEntriesRequest{Term: 1}, Response: &raft.AppendEntriesResponse{Term: 1}}
	wantComplaint(t, "a refusal", w.calls.see(refusal), "after 4 snapshots and refusals")
	wantComplaint(t, "one more", w.calls.see(snapshot), "after 5 snapshots and refusals")
}

func TestALullLastsUntilEachNodeHasShownWhatItCan(t *testing.T) {
	const returns = 200 // seconds into the lull; later than a slow node is waited for
	for _, test := range []struct {
		story   string
		trouble []Trouble
		want    int // seconds
	}{
		{"a sound node", nil, returns},
		{"a node that is out", []Trouble{{Host: "n2"}}, 0},
		{"a slow node", []Trouble{{Host: "n2", Harm: Slow}}, stragglerHeartbeats},
		{"a node that stores nothing, on a narrow link", []Trouble{{Host: "n2", Harm: Narrow, Rate: 1}}, returns},
		{"no quorum", []Trouble{{Host: "n1"}, {Host: "n3"}}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := idle(t, func() map[string]time.Time { return map[string]time.Time{"c1": time.Now()} })
			since, seconds := time.Now(), 0
			for ; ; seconds++ {
				sound := rig.Vitals{Ready: true, Term: 1, Stored: 9}
				s := scene{nodes: map[string]rig.Vitals{"n1": sound, "n2": {Ready: seconds >= returns}, "n3": sound}}
				s.change("n1", func(v *rig.Vitals) { v.Leads = true })
				if _ = w.judge(test.trouble, s.nodes); !w.Awaits(since) {
					break
				}
				time.Sleep(time.Second)
			}
			if seconds != test.want {
				t.Errorf("with %s, it lasted %d seconds; want %d", test.story, seconds, test.want)
			}
		})
	}
}

// No node leads at any look. The last to be elected has told n2 all that it knew.
func TestANodeIsNotBlamedForWhatABriefLeaderDidNotKnow(t *testing.T) {
	for lastElected, want := range map[string]string{"n1": "", "n3": "n2 says that it is ready at entry 1"} {
		synctest.Test(t, func(t *testing.T) {
			var (
				r   readiness
				err error
			)
			sim, nodes := idle(t, nil).sim, map[string]rig.Vitals{
				"n1": {Applied: 1, Committed: 1}, "n2": {Applied: 1, Committed: 1, Ready: true}, "n3": {Applied: 3, Committed: 3},
			}
			for range 60 {
				err = r.look(sim, nodes, lastElected)
				time.Sleep(time.Second)
			}
			wantComplaint(t, lastElected+" was elected last", err, want)
		})
	}
}

func TestOnlyAnAttachedFollowerOfADeposedLeaderThatHangsMayBeReadyFarBehind(t *testing.T) {
	const complaint = "n2 says that it is ready at entry 1"
	hung := map[rig.Work]time.Duration{rig.Writing: time.Minute}
	for _, test := range []struct {
		story  string
		kind   rig.Kind
		stalls map[rig.Work]time.Duration // of n1, which leads term 1
		term   uint64                     // of n2
		want   string
	}{
		{"so it is", rig.Attached, hung, 1, ""},
		{"its leader should have resigned", rig.Started, hung, 1, complaint},
		{"its leader is only slow", rig.Attached, map[rig.Work]time.Duration{rig.Writing: 50 * time.Millisecond}, 1, complaint},
		{"it knows of the later term", rig.Attached, hung, 2, complaint},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := idle(t, nil)
			w.sim.Kind = test.kind
			var err error
			for start := time.Now(); err == nil && time.Since(start) < time.Minute; time.Sleep(time.Second) {
				err = w.readiness.look(w.sim, map[string]rig.Vitals{
					"n1": {Leads: true, Term: 1, Applied: 1, Stalls: test.stalls},
					"n2": {Ready: true, Term: test.term, Applied: 1},
					"n3": {Leads: true, Term: 2, Applied: 9},
				}, "n3")
			}
			wantComplaint(t, test.story, err, test.want)
		})
	}
}
