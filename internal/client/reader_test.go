package client

import (
	"net"
	"testing"

	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// Progress resets the patience that a large command on a narrow link has earned.
func TestNewsOfMembersIsNoProofThatAnythingGotThrough(t *testing.T) {
	for second, want := range map[*wire.Pong]bool{{}: true, {Members: []string{"b"}}: false} {
		near, far := net.Pipe()
		go func() {
			_, _ = far.Write(tcp.AppendMessage(tcp.AppendMessage(nil, new(wire.Pong)), second))
			_ = far.Close()
		}()
		v := &conversation{finder: newFinder(tcp.Dialer{}, nil, quiet), link: &connection{Conn: tcp.NewConn(near)}}
		if err := v.read(); v.progressed.Load() != want {
			t.Errorf("after %+v and then %v, progress is %t", second, err, !want)
		}
	}
}
