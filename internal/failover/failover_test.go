package failover

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
)

const term = 2

var errRefused = errors.New("connection refused")

// scene is node "b", which follows "leader" beside "a" and "c", on a real raft.
// The test plays the others.
type scene struct {
	*Watcher
	t         *testing.T
	network   *raft.InmemTransport
	probe     error
	meanwhile func()                              // happens during a probe
	positions map[raft.ServerID]*raftapi.Position // of those that have seen the crash
	stands    int
	heard     time.Time
}

func (s *scene) Probe(context.Context, raft.Server) (uint64, bool, error) {
	s.meanwhile()
	return term, true, s.probe
}

func (s *scene) Stand(uint64) { s.stands++ }

func (s *scene) Heard() (uint64, raft.ServerID, time.Time) { return term, "leader", s.heard }

func (s *scene) Canvass(_ context.Context, member raft.Server, _ uint64, _ raftapi.Position) (*raftapi.Position, error) {
	return s.positions[member.ID], nil
}

// own is the end of b's log: the first configuration.
var own = raftapi.Position{Term: 1, Index: 1}

func newScene(t *testing.T) *scene {
	s := &scene{t: t, probe: errRefused, meanwhile: func() {}}
	_, s.network = raft.NewInmemTransportWithTimeout("b", time.Minute)
	s.network.Connect("b", s.network)
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = "b", hclog.NewNullLogger()
	config.HeartbeatTimeout, config.ElectionTimeout = time.Hour, time.Hour
	store := raft.NewInmemStore()
	r, err := raft.NewRaft(config, &raft.MockFSM{}, store, store, raft.NewInmemSnapshotStore(), s.network)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Shutdown().Error() })
	var members raft.Configuration
	for _, id := range []string{"leader", "a", "b", "c"} {
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(id)})
	}
	if err := r.BootstrapCluster(members).Error(); err != nil {
		t.Fatal(err)
	}
	s.Watcher = New("b", r, s, slog.New(slog.DiscardHandler))
	s.hear("leader", term)
	return s
}

func (s *scene) hear(from string, term uint64) {
	s.heard = time.Now()
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(from), Addr: []byte(from)}
	if err := s.network.AppendEntries("b", "b", &raft.AppendEntriesRequest{RPCHeader: header, Term: term}, new(raft.AppendEntriesResponse)); err != nil {
		s.t.Fatal(err)
	}
}

// answerAlarm does what Run would, if there is an alarm.
func (s *scene) answerAlarm() {
	select {
	case <-s.alarm:
		s.consider(s.t.Context(), s.raft.CurrentTerm())
	default:
	}
}

func (s *scene) loseConnection() {
	s.Track("leader")()
	s.answerAlarm()
}

func (s *scene) wantStands(want int) {
	s.t.Helper()
	if s.stands != want {
		s.t.Fatalf("the node has stood %d times; want %d", s.stands, want)
	}
}

func TestOnlyTheBestOfAQuorumOfWitnessesStands(t *testing.T) {
	type seen = map[raft.ServerID]*raftapi.Position
	behind := &raftapi.Position{}
	for name, c := range map[string]struct {
		probe     error
		positions seen
		stands    int
	}{
		"it has the best log":          {errRefused, seen{"a": behind, "c": behind}, 1},
		"it ties, with the lower ID":   {errRefused, seen{"a": behind, "c": &own}, 1},
		"it ties, with the higher ID":  {errRefused, seen{"a": &own, "c": behind}, 0},
		"another log is longer":        {errRefused, seen{"a": behind, "c": {Term: 1, Index: 2}}, 0},
		"another log has a later term": {errRefused, seen{"a": behind, "c": {Term: 2, Index: 1}}, 0},
		"half have seen it":            {errRefused, seen{"c": behind}, 0},
		"the leader answers":           {nil, seen{"a": behind, "c": behind}, 0},
		"the refusal is slow to come":  {os.ErrDeadlineExceeded, seen{"a": behind, "c": behind}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.probe, s.positions = c.probe, c.positions
			s.loseConnection()
			s.wantStands(c.stands)
		})
	}
}

func TestLeaderThatConnectsAgainDuringAProbeIsNotGone(t *testing.T) {
	s := newScene(t)
	s.probe, s.positions = os.ErrDeadlineExceeded, map[raft.ServerID]*raftapi.Position{"a": {}, "c": {}}
	s.meanwhile = func() { s.Track("leader") }
	s.loseConnection()
	s.wantStands(0)
}

func TestBestNodeThatAskedTooEarlyAsksAgainAndStandsOnce(t *testing.T) {
	s := newScene(t)
	s.loseConnection()
	s.wantStands(0)

	s.positions = map[raft.ServerID]*raftapi.Position{"a": {}, "c": {}}
	for _, asker := range []raft.ServerID{"a", "c"} {
		s.Witness(t.Context(), term, asker, raftapi.Position{})
		s.answerAlarm()
		s.wantStands(1)
	}
}

func TestWitnessesDoNotAlarmEachOtherWithoutEnd(t *testing.T) {
	s := newScene(t)
	if got := s.Witness(t.Context(), term, "a", own); got == nil || len(s.alarm) != 0 {
		t.Fatalf("asked by a better node, it answered %v and raised %d alarms", got, len(s.alarm))
	}
}

func TestPositionIsStillGivenOutAfterTheTermHasMovedOn(t *testing.T) {
	s := newScene(t)
	s.loseConnection()
	s.hear("a", term+1)
	if got := s.Witness(t.Context(), term, "c", own); got == nil || *got != own {
		t.Fatalf("got the position %v; want %v", got, own)
	}
}

func TestFalseAlarmIsForgottenOnceTheLeaderIsHeardAgain(t *testing.T) {
	s := newScene(t)
	s.loseConnection()
	s.Track("leader")
	s.hear("leader", term)
	if got := s.Witness(t.Context(), term, "c", own); got != nil {
		t.Fatalf("it still testifies to a crash, at %v", got)
	}
}

func TestSilentLeaderIsGoneOnlyAfterAWholeTimeoutAndForAQuorum(t *testing.T) {
	type seen = map[raft.ServerID]*raftapi.Position
	for name, c := range map[string]struct {
		silence   time.Duration
		probe     error
		positions seen
		stands    int
	}{
		"a quorum has missed it":        {time.Hour, os.ErrDeadlineExceeded, seen{"a": {}, "c": {}}, 1},
		"this node alone has":           {time.Hour, os.ErrDeadlineExceeded, nil, 0},
		"it answers a new connection":   {time.Hour, nil, seen{"a": {}, "c": {}}, 0},
		"the timeout has yet to pass":   {50 * time.Minute, errRefused, seen{"a": {}, "c": {}}, 0},
		"it has been heard a while ago": {time.Minute, errRefused, seen{"a": {}, "c": {}}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newScene(t)
				s.Track("leader")
				s.probe, s.positions = c.probe, c.positions
				time.Sleep(time.Second)
				s.heard = time.Now().Add(-c.silence)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				s.consider(ctx, term)
				s.wantStands(c.stands)
			})
		})
	}
}
