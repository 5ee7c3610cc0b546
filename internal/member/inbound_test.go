package member

import (
	"fmt"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"

	"github.com/raftonce/raftonce/internal/failover"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestRequestOnAnAcceptedConnectionIsNotReadAfterNewsOfASuccessor(t *testing.T) {
	for _, replaced := range []string{"a", "b"} { // this node, and the caller
		synctest.Test(t, func(t *testing.T) {
			o := newOthers(t, storage.Member)
			o.unique = make(chan struct{})
			close(o.unique)
			n := &node{Config: o.cfg, Self: o.self, Roster: o.roster, ctx: t.Context(), others: o, admissions: o.admissions}
			n.network = &network{streams: newStreams("a:1")}
			m := &Member{node: n, callers: &callers{node: n}, watcher: failover.New("a", o.roster.raft, witnesses{n}, slog.New(slog.DiscardHandler))}
			caller := helloOf("b", "b:1", 0)
			caller.Purpose = wire.ForRaft
			near, far := net.Pipe()
			serve, err := m.Greet(tcp.NewConn(near), caller)
			if err != nil {
				t.Fatal(err)
			}
			go serve()
			if caller.Confirms() {
				if err := tcp.NewConn(far).Echo(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			link, err := n.network.streams.Accept()
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = link.Close() }()

			if err := o.admissions.note(map[string]uint64{replaced: 40}); err != nil {
				t.Error(err)
			}
			go func() { _, _ = far.Write([]byte{kindRequestVote}) }()
			_, err = link.Read(make([]byte, 1))
			if want := replacedError(replaced).Error(); fmt.Sprint(err) != want {
				t.Errorf("got the error %v; want %q", err, want)
			}
		})
	}
}
