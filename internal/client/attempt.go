package client

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

var errNoAnswer = errors.New("no answer")

// attempt is one connection to one node, from the dial to the node's answer.
type attempt struct {
	addr     string
	spare    bool    // see pace
	expected cluster // what the node must be of

	// These are set as it runs.
	link       *tcp.Conn     // nil if the handshake failed
	handshake  time.Duration // 0 if the node was not reached
	node       string        // its ID
	cluster    cluster
	descendant cluster // the node's true cluster, if it has answered to the ID of an ancestor
	confirms   bool    // a Welcome must be answered with a Confirm
	answer     wire.Message
	err        error
}

// greet does the handshake, and checks the node's cluster.
func (a *attempt) greet(ctx context.Context, dialer tcp.Dialer, hello wire.Hello) error {
	start := time.Now()
	link, greeting, err := dialer.Dial(ctx, a.addr, hello.Encode())
	if a.link = link; reached(err) {
		a.handshake = time.Since(start)
	}
	if err != nil {
		return err
	}
	theirs, err := wire.DecodeHello(greeting)
	if err != nil {
		return err
	}
	a.node, a.cluster, a.descendant, a.confirms = theirs.ID, clusterOf(theirs), cluster{id: theirs.Descendant}, theirs.Confirms()
	return a.expected.check(a.cluster)
}

// askAncestry is for a node that is of another cluster. It greets it again with the expected
// cluster's ID, and returns errDescendant if the node's was restored from that. One address may
// lead to several nodes, so the second greeting may reach the expected cluster itself.
func (a *attempt) askAncestry(ctx context.Context, dialer tcp.Dialer, hello wire.Hello) error {
	a.close()
	first := *a
	hello.Cluster = a.expected.id
	if err := a.greet(ctx, dialer, hello); err != nil {
		return err
	}
	// In protocol 1, all that gives a descendant away is that one node has answered to both IDs.
	if !a.confirms && a.node == first.node && a.link.Remote() == first.link.Remote() {
		a.descendant = first.cluster
	}
	if a.descendant.known() {
		return errDescendant
	}
	return nil
}

// exchange sends the first message, and returns the node's answer.
func (a *attempt) exchange(ctx context.Context, first wire.Message) (answer wire.Message, err error) {
	stop := context.AfterFunc(ctx, a.close)
	if err = a.link.WriteMessage(first); err == nil {
		answer, err = a.link.ReadMessage(wire.MaxFrame)
	}
	if !stop() {
		return nil, errNoAnswer
	}
	return answer, err
}

func (a *attempt) close() {
	if a.link != nil {
		_ = a.link.Close()
	}
}

// reached reports whether a node took part in the handshake that ended with err, if
// only by hanging up to make room. Otherwise the time that it took says nothing of its load.
func reached(err error) bool {
	var op *net.OpError
	return !errors.Is(err, context.DeadlineExceeded) && (!errors.As(err, &op) || op.Op != "dial")
}

func isRefusal(err error) bool { return errors.As(err, new(*tcp.RefusedError)) }
