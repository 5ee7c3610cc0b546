package client

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// What the kinds of node say of themselves.
var (
	ours     = wire.Hello{ID: "n1", Cluster: [16]byte{1}}
	foreign  = wire.Hello{ID: "n1", Cluster: [16]byte{2}}
	newborn  = wire.Hello{ID: "n1"}
	attached = wire.Hello{}
)

func always(hello wire.Hello) func(wire.Hello) wire.Hello {
	return func(wire.Hello) wire.Hello { return hello }
}

// outsider is a node to which the client must say nothing after its hello.
func outsider(t *testing.T, hello wire.Hello) (n *node, greeted *atomic.Int32) {
	greeted = new(atomic.Int32)
	greet := func(wire.Hello) wire.Hello {
		greeted.Add(1)
		return hello
	}
	return newNodeAs(t, greet, func(first wire.Message) wire.Message {
		t.Errorf("a node that is not of the client's cluster got a %T", first)
		return welcomeOnce(first)
	}), greeted
}

func eachOutsider(t *testing.T, test func(t *testing.T, own, other wire.Hello)) {
	for name, pair := range map[string][2]wire.Hello{
		"another cluster":            {ours, foreign},
		"attached among the started": {ours, attached},
		"started among the attached": {attached, ours},
		"no cluster yet":             {ours, newborn},
	} {
		t.Run(name, func(t *testing.T) { test(t, pair[0], pair[1]) })
	}
}

func TestRedirectDoesNotLeadIntoAnotherCluster(t *testing.T) {
	eachOutsider(t, func(t *testing.T, own, other wire.Hello) {
		near, greeted := outsider(t, other)
		far := newNodeAs(t, always(own), func(wire.Message) wire.Message {
			if greeted.Load() < 2 {
				return &wire.Redirect{Leader: near.addr, Members: []string{near.addr}}
			}
			return welcome()
		})
		dial(t, far.addr)
	})
}

func TestOutsiderAtAMembersAddressGivesNoVerdictOnASession(t *testing.T) {
	eachOutsider(t, func(t *testing.T, own, other wire.Hello) {
		near, greeted := outsider(t, other)
		far := newNodeAs(t, always(own), func(first wire.Message) wire.Message {
			if isResume(first) && greeted.Load() < 2 {
				return &wire.Redirect{Leader: near.addr, Members: []string{near.addr}}
			}
			return welcome()
		})
		c := dial(t, far.addr)
		must(t, harness.Receive(t, "a connection", far.calls).link.Close())
		select {
		case <-far.calls:
		case <-c.Done():
			t.Fatal(c.Err())
		}
	})
}

func TestNodeWithNoClusterYetIsWaitedFor(t *testing.T) {
	var greeted atomic.Int32
	n := newNodeAs(t, func(wire.Hello) wire.Hello {
		if count := greeted.Add(1); count > 1 && count < 5 {
			return newborn
		}
		return ours
	}, welcomeAll)
	c := dial(t, n.addr)
	must(t, harness.Receive(t, "a connection", n.calls).link.Close())
	select {
	case <-n.calls:
	case <-c.Done():
		t.Fatal(c.Err())
	}
}

// addressless is a connection as a tunnel may give it.
type addressless struct{ net.Conn }

func (addressless) RemoteAddr() net.Addr { return nil }

func TestClientDoesNotReopenInAClusterThatWasRestoredMeanwhile(t *testing.T) {
	t.Run("over TCP", func(t *testing.T) { wantNoReopenAfterARestore(t, tcp.Dialer{}) })
	t.Run("over connections that have no address", func(t *testing.T) {
		wantNoReopenAfterARestore(t, tcp.Dialer{Connect: func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			return addressless{conn}, err
		}})
	})
}

func wantNoReopenAfterARestore(t *testing.T, dialer tcp.Dialer) {
	var restored atomic.Bool
	n := newNodeAs(t, func(client wire.Hello) wire.Hello {
		if restored.Load() && client.Cluster != ours.Cluster {
			return foreign
		}
		return ours
	}, welcomeAll)
	c := dialWith(t, Config{Addrs: []string{n.addr}, Reopen: true, Dialer: dialer})
	leader := harness.Receive(t, "a connection", n.calls)
	restored.Store(true)
	leader.send(&wire.Ended{Reason: wire.Expired})
	select {
	case <-n.calls:
		t.Fatal("the client went on in the restored cluster")
	case <-c.Done():
	}
	if err := c.Err(); !errors.Is(err, wire.ErrRestored) {
		t.Fatalf("Err is %v", err)
	}
}
