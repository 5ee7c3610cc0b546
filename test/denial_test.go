package test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/wire"
)

// A released client takes any node's Ended as final, so the node must hold it back.
func TestOnlyTheLeaderRefusesASessionThatIsLive(t *testing.T) {
	t.Parallel()
	var revoked atomic.Bool
	ca := newAuthority(t)
	security := ca.security("n1")
	security.Authorize = func(raftonce.Access) error {
		if revoked.Load() {
			return errors.New("it is not on the list")
		}
		return nil
	}
	c := &ownCluster{attach: raftonce.AttachConfig{Security: security}}
	leader := c.enabled(t, 3)
	follower := c.members[0]
	if follower == leader {
		follower = c.members[1]
	}
	ask := func(m *ownMember, first wire.Message) wire.Message {
		link, err := greetAs(t, ca.config(raftonce.RoleClient, "billing"), m.node.Addr(), wire.Hello{Purpose: wire.ForClient})
		must(t, err)
		raw := &rawClient{t: t, link: link}
		raw.send(first)
		return raw.next()
	}
	resume := &wire.Resume{Session: wire.Session{ID: uuid.New()}}
	resume.Epoch = as[*wire.Welcome](t, ask(leader, &wire.Open{ID: resume.ID})).Epoch

	revoked.Store(true)
	if redirect := as[*wire.Redirect](t, ask(follower, resume)); redirect.Leader != "" || len(redirect.Members) > 0 {
		t.Errorf("a client that is not authorized was told %+v", redirect)
	}
	if ended := as[*wire.Ended](t, ask(leader, resume)); ended.Reason != wire.Denied {
		t.Errorf("the leader's reason is %q", ended.Reason)
	}
	_, err := raftonce.Dial(bounded(t), ca.client(follower.node.Addr(), "billing", ""))
	wantCause(t, err, raftonce.ErrDenied)
}
