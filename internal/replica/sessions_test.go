package replica_test

import (
	"slices"
	"testing"
	"time"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

func expectEnded(t *testing.T, result *replica.Result, want ...replica.Ending) {
	t.Helper()
	if !slices.Equal(result.Ended, want) {
		t.Fatalf("the entry ended %+v; want %+v", result.Ended, want)
	}
}

func (n *node) tick(step time.Duration) *replica.Result {
	n.t.Helper()
	return n.commitEntry(wire.Entry{Step: step, Records: []wire.Record{&wire.Tick{}}})
}

func TestARepeatedOpenKeepsItsEpochAndItsWindow(t *testing.T) {
	n := newNode(t, &list{})
	s := n.open(1)
	n.expectAcks(batch(s, 0, 1, "a"), "1:1")
	if again := n.open(1); again != s {
		t.Fatalf("the repeat got %+v; want %+v", again, s)
	}
	n.expectAcks(batch(s, 0, 1, "a"), "1:1")
}

func TestAStaleOpenAfterItsSessionEndedRevivesNoCommand(t *testing.T) {
	for name, end := range map[string]func(*node, wire.Session) *node{
		"closed":  func(n *node, s wire.Session) *node { n.commit(&wire.Close{Session: s}); return n },
		"expired": func(n *node, _ wire.Session) *node { n.tick(2 * settings.SessionTTL); return n },
		"closed before a snapshot": func(n *node, s wire.Session) *node {
			n.commit(&wire.Close{Session: s})
			return blankNode(n.t, &list{}).load(n.save())
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, &list{})
			old := n.open(1)
			n.expectAcks(batch(old, 0, 1, "pay"), "1:1")
			n = end(n, old)

			if ghost := n.open(1); ghost.Epoch <= old.Epoch {
				t.Errorf("epoch %d was given out after %d", ghost.Epoch, old.Epoch)
			}
			if v := n.expectAcks(batch(old, 0, 1, "pay")); !v.NotFound {
				t.Errorf("the old command's verdict is %+v", v)
			}
			if v := n.judge(&wire.Resume{Session: old}); v.EndReason != wire.Expired || v.Welcome != nil {
				t.Errorf("the old session's resume got %+v", v)
			}
			expectEnded(t, n.commit(&wire.Close{Session: old}))
			n.expectRun("pay")
		})
	}
}

func TestAClientAheadOfARestoredBackupIsToldSo(t *testing.T) {
	for name, record := range map[string]func(wire.Session) wire.Record{
		"batch":      func(s wire.Session) wire.Record { return batch(s, 2, 3, "c") },
		"keep-alive": func(s wire.Session) wire.Record { return batch(s, 2, 0) },
		"resume":     func(s wire.Session) wire.Record { return &wire.Resume{Session: s, Floor: 2} },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, &list{})
			s := n.open(1)
			n.expectAcks(batch(s, 0, 1, "a"), "1:1")
			backup := n.save()
			n.expectAcks(batch(s, 1, 2, "b"), "2:2")
			later := n.open(2)
			n.load(backup)

			result := n.commit(record(s), &wire.Resume{Session: later})
			expectEnded(t, result, replica.Ending{Epoch: s.Epoch, Reason: wire.Restored})
			for i, v := range result.Verdicts {
				if v.EndReason != wire.Restored || v.Welcome != nil {
					t.Errorf("record %d got %+v", i, v)
				}
			}
			n.expectAcks(batch(s, 1, 2, "b"))
			n.expectRun("a")
		})
	}
}

func TestAFullTableRefusesNewSessionsAndKeepsLiveOnes(t *testing.T) {
	n := newNode(t, &list{})
	for client := range settings.MaxSessions {
		n.open(byte(client))
	}
	if v := n.judge(&wire.Open{ID: [16]byte{99}}); v.EndReason != wire.TooManySessions || v.Welcome != nil {
		t.Fatalf("one open too many got %+v", v)
	}
	oldest := n.open(0)
	n.expectAcks(batch(oldest, 0, 1, "a"), "1:1")
	expectEnded(t, n.commit(&wire.Close{Session: oldest}), replica.Ending{Epoch: oldest.Epoch, Reason: wire.Closed})
	n.open(99)
}

func TestSessionsExpireByStepsAndNeverByTheWallClock(t *testing.T) {
	n := newNode(t, &list{})
	s := n.open(1)
	for _, wall := range []time.Duration{time.Hour, 100_000 * time.Hour, -time.Hour} {
		expectEnded(t, n.commitEntry(wire.Entry{Wall: int64(wall), Records: []wire.Record{&wire.Tick{}}}))
	}
	expectEnded(t, n.tick(settings.SessionTTL/2))
	expectEnded(t, n.tick(settings.SessionTTL/2))
	expectEnded(t, n.tick(1), replica.Ending{Epoch: s.Epoch, Reason: wire.Expired})
	n.expectAcks(batch(s, 0, 1, "too late"))
	n.expectRun()
}

func TestAnyRecordOfASessionRenewsIt(t *testing.T) {
	n := newNode(t, &list{})
	s := n.open(1)
	for _, record := range []wire.Record{
		batch(s, 0, 1, "new"), batch(s, 0, 1, "copy"), batch(s, 0, 9, "gap"), batch(s, 0, 0),
		&wire.Resume{Session: s}, &wire.Open{ID: s.ID},
	} {
		expectEnded(t, n.commitEntry(wire.Entry{Step: 2 * settings.SessionTTL, Records: []wire.Record{record, &wire.Tick{}}}))
	}
}

func TestNowNeverDecreasesAndKeepsMovingUnderASlowClock(t *testing.T) {
	var now time.Time
	clock := func() *list {
		return &list{apply: func(c *fsm.Context, _ []byte) ([]byte, error) {
			now = c.Now()
			return nil, nil
		}}
	}
	n := newNode(t, clock())
	s := n.open(1)
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for i, c := range []struct{ wall, step, want time.Duration }{
		{wall: 0, step: 0, want: 0},
		{wall: time.Minute, step: time.Second, want: time.Minute},
		{wall: -time.Hour, step: 0, want: time.Minute},
		{wall: -time.Hour, step: time.Second, want: time.Minute + time.Second},
		{wall: time.Hour, step: time.Second, want: time.Hour},
	} {
		seq := uint64(i + 1)
		n.commitEntry(wire.Entry{Wall: noon.Add(c.wall).UnixNano(), Step: c.step, Records: []wire.Record{batch(s, 0, seq, "time")}})
		if want := noon.Add(c.want); !now.Equal(want) || now.Location() != time.UTC {
			t.Errorf("command %d ran at %v; want %v", seq, now, want)
		}
		n = blankNode(t, clock()).load(n.save())
	}
}
