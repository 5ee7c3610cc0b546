package test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestClientOfAFarClusterDoesNotWriteToANearOneWithTheSameNames(t *testing.T) {
	t.Parallel()
	far, leader := startSteadyCluster(t)
	nearList := newList()
	near := startAlone(t, raftonce.Config{Service: nearList})

	// The far leader's own name leads to the near cluster at first.
	var misled atomic.Int32
	cfg := far.ClientConfig("client")
	connect := cfg.Dial
	cfg.Addrs = []string{far.Node("n1").Addr()}
	cfg.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
		if addr == far.Node(leader).Addr() && misled.Add(1) <= 3 {
			return new(net.Dialer).DialContext(ctx, "tcp", near.Addr())
		}
		return connect(ctx, addr)
	}
	submit(t, dialWith(t, cfg), "for the far one", "1")
	wantItems(t, nearList)
	wantEverywhere(t, far, "for the far one")
}

// A released client takes an attached node for a member of any cluster.
func TestAttachedNodeGivesNoVerdictToAClientOfAStartedCluster(t *testing.T) {
	t.Parallel()
	node := new(ownCluster).enabled(t, 1).node
	link, err := greetAs(t, nil, node.Addr(), wire.Hello{Purpose: wire.ForClient, Cluster: uuid.New()})
	must(t, err)
	raw := &rawClient{t: t, link: link}
	raw.send(&wire.Resume{Session: wire.Session{ID: uuid.New(), Epoch: 1}})
	raw.wantHangUp()
}
