package member

import (
	"net"

	"github.com/raftonce/raftonce/internal/wire"
)

// admitted is a connection of raft's that breaks once either end is known to have a successor.
//
// The handshake is not enough. A name can lead to a new disk while open connections still lead
// to the old one, whose acks and votes raft would count as those of the new.
type admitted struct {
	net.Conn
	admissions *admissions
	theirs     wire.Hello
}

// Read checks afterwards, since the news may have come while it waited.
func (c admitted) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if replaced := c.admissions.checkBoth(c.theirs); replaced != nil {
		return 0, replaced
	}
	return n, err
}

func (c admitted) Write(p []byte) (int, error) {
	if replaced := c.admissions.checkBoth(c.theirs); replaced != nil {
		return 0, replaced
	}
	return c.Conn.Write(p)
}
