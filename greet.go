package raftonce

import (
	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// greet sends each connection on the node's port to the part that serves it.
func (n *Node) greet(link *tcp.Conn, greeting []byte) (answer []byte, serve func(), err error) {
	theirs, err := wire.DecodeHello(greeting)
	ours := wire.Hello{Purpose: theirs.Purpose}
	switch {
	case err != nil || theirs.Purpose == 0:
		err = &tcp.RefusedError{Reason: "a hello that this node does not understand"}
	case theirs.Purpose == wire.ForClient:
		if err = link.AdmitClient(); err == nil {
			ours, serve = n.greetClient(link, theirs)
		}
	case n.member == nil:
		err = &tcp.RefusedError{Reason: "this port serves raftonce clients only"}
	case theirs.Purpose == wire.ForOperator:
		if err = n.security.authorizer(RoleOperator, n.log)(link, ""); err == nil {
			ours, serve = n.member.Hello(theirs.Purpose), func() { n.admin.Serve(link) }
		}
	case theirs.Purpose == wire.ForRaft || theirs.Purpose == wire.ForPeer:
		if err = n.security.authorizer(RolePeer, n.log)(link, theirs.ID); err == nil {
			serve, err = n.member.Greet(link, theirs)
			ours = n.member.Hello(theirs.Purpose)
		}
	}
	return ours.Encode(), serve, err
}

// greetClient returns the hello for a client, and the function that serves it.
func (n *Node) greetClient(link *tcp.Conn, theirs wire.Hello) (ours wire.Hello, serve func()) {
	var none [16]byte
	ours = wire.Hello{Purpose: wire.ForClient}
	if n.member != nil {
		ours = n.member.HelloToClient(theirs)
	}
	ours.Format = min(theirs.Format, wire.Protocol)
	// Nothing that this node could say would be true of another cluster's session.
	if theirs.Cluster != none && theirs.Cluster != ours.Cluster {
		return ours, func() {}
	}
	// A client that was not told our cluster must get no verdict from it, even
	// if this node leads by the time it asks.
	introduced := n.member == nil || ours.Cluster != none
	return ours, func() { n.server.Serve(link, leader.Greeting{MayLead: introduced, Confirms: ours.Confirms()}) }
}
