package test

import (
	"net"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/wire"
)

// tunnel is a listener whose connections do not know where they come from.
type tunnel struct{ net.Listener }

type addressless struct{ net.Conn }

func (addressless) RemoteAddr() net.Addr { return nil }

func (l tunnel) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return addressless{conn}, err
}

func TestNodeServesAndLogsCallersThatHaveNoAddress(t *testing.T) {
	t.Parallel()
	logged := new(townLog)
	node := startAlone(t, raftonce.Config{Service: newScript(), Listener: tunnel{listen(t)}, Logger: logged.logger()})
	submit(t, dial(t, node.Addr()), "first", "1")
	_, err := (&admin.Client{Addrs: []string{node.Addr()}}).Snapshot(bounded(t))
	must(t, err)
	logged.await(t, "an operator's request")
	rawConnect(t, node.Addr()).send(&wire.Welcome{})
	logged.await(t, "closed a client's connection")
}
