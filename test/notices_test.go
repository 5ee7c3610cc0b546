package test

import (
	"fmt"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

// registrar is a script that notes each session's opening and end.
type registrar struct{ script }

func (d registrar) SessionOpened(_ *raftonce.Context, s raftonce.Session) {
	d.note(fmt.Sprintf("%d %q opened", s.ID, s.Name))
}

func (d registrar) SessionEnded(c *raftonce.Context, s raftonce.Session, why raftonce.EndReason) {
	d.note(fmt.Sprintf("%d %q %v", s.ID, s.Name, why))
	if c.Send(s.ID, []byte("too late")) {
		d.note("sent to a session that has ended")
	}
}

func TestServiceLearnsOnceThatASessionOpenedAndWhyItEnded(t *testing.T) {
	t.Parallel()
	service := registrar{newScript()}
	node := startAlone(t, raftonce.Config{Service: service})

	closed := dial(t, node.Addr())
	subscribe(t, closed)
	must(t, closed.Close())
	harness.WaitFor(t, "the session to end", func() bool { return node.Status().Sessions == 0 })

	subscribe(t, dialAs(t, node, "name"))
	dialAs(t, node, "name")
	expireSessions(t, node)

	raw := rawOpen(t, node.Addr())
	rawOpenAs(t, node.Addr(), raw.session.ID)
	raw.resume(node.Addr(), 0)
	wantEnded(t, node, &wire.Resume{Session: raw.session, Floor: 5}, wire.Restored)

	wantItems(t, service.list,
		`1 "" opened`, `1 "" closed`,
		`2 "name" opened`, `2 "name" fenced`,
		`3 "name" opened`, `3 "name" expired`,
		`4 "" opened`, `4 "" restored`)
}
