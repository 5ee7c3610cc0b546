package member

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"testing"

	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// askForProfile has a newcomer call on the node, which stops when ctx ends.
func askForProfile(ctx context.Context, t *testing.T, o *others, newcomer wire.Hello) error {
	o.cfg.Machine = replica.New(nil, nil, slog.New(slog.DiscardHandler))
	n := &node{Config: o.cfg, Raft: o.roster.raft, Self: o.self, Roster: o.roster, ctx: ctx, others: o, admissions: o.admissions}
	n.Health = health.New(health.Config{Raft: n.Raft, Machine: n.Machine})
	m := &Member{node: n, callers: &callers{node: n}, Succession: &Succession{node: n}}
	near, far := net.Pipe()
	newcomer.Purpose = wire.ForPeer
	serve, err := m.Greet(tcp.NewConn(near), newcomer)
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		serve()
		_ = near.Close()
	}()
	_, err = tcp.CallJSON[answer](t.Context(), tcp.NewConn(far), request{Op: opProfile, ID: newcomer.ID})
	return err
}

func TestMemberThatCannotStoreAnAdmissionGivesTheNewcomerNoAnswer(t *testing.T) {
	o := newOthers(t, storage.Member)
	if err := askForProfile(t.Context(), t, o, helloOf("b", "b:1", 40)); err != nil {
		t.Fatal(err)
	}
	o.cfg.Disk.Halt(errors.New("no space left"))
	if askForProfile(t.Context(), t, o, helloOf("c", "c:1", 50)) == nil {
		t.Errorf("it has answered, and has stored only %v", o.self.Identity().Successors)
	}
}

func TestMemberThatStopsAsItChecksANewcomersMoveAnswersOnlyWithTheAdmissionStored(t *testing.T) {
	o := newOthers(t, storage.Member)
	running, stop := context.WithCancel(t.Context())
	defer stop()
	o.cfg.Dialer.Connect = func(ctx context.Context, _ string) (net.Conn, error) {
		stop()
		return nil, ctx.Err()
	}
	if askForProfile(running, t, o, helloOf("b", "b:2", 40)) == nil && o.self.Identity().Successors["b"] != 40 {
		t.Error("it has answered, and has stored nothing")
	}
}
