package fsm_test

import (
	"slices"
	"testing"

	"github.com/raftonce/raftonce/fsm"
)

func TestContextSaysWhereACommandCameFromEvenAfterARestore(t *testing.T) {
	type call struct {
		index  uint64
		origin fsm.Origin
	}
	var got []call
	offerer := &stub{apply: func(c *fsm.Context, _ []byte) ([]byte, error) {
		if c.Origin().Kind == fsm.FromSession {
			c.Offer([]byte("offer"))
		}
		return nil, nil
	}}
	observer := &stub{apply: func(c *fsm.Context, _ []byte) ([]byte, error) {
		got = append(got, call{index: c.Index(), origin: c.Origin()})
		return nil, nil
	}}
	m := start(t, fsm.Group(offerer, fsm.Group(observer, offerer)))
	m.mustSubmit("a")
	if err := m.Restore(m.save()); err != nil {
		t.Fatal(err)
	}
	m.commit()

	want := []call{
		{index: m.index - 1, origin: fsm.Origin{Kind: fsm.FromSession, Session: fsm.SessionID(m.session.Epoch)}},
		{index: m.index, origin: fsm.Origin{Kind: fsm.FromService, Service: 0}},
		{index: m.index, origin: fsm.Origin{Kind: fsm.FromService, Service: 2}},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v; want %+v", got, want)
	}
}

func TestEveryOriginKindHasAName(t *testing.T) {
	for kind, want := range map[fsm.OriginKind]string{
		fsm.FromSession: "session", fsm.FromService: "service", fsm.FromTimer: "timer", fsm.FromNode: "node",
		0: "unknown", 255: "unknown",
	} {
		if got := kind.String(); got != want {
			t.Errorf("kind %d is %q; want %q", kind, got, want)
		}
	}
}
