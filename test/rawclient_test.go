package test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// rawClient speaks the protocol by hand on one connection, to send what a
// Client never would. It sends no keep-alives.
type rawClient struct {
	t       testing.TB
	link    *tcp.Conn
	session wire.Session
}

// rawConnect does the handshake, and no more.
func rawConnect(t testing.TB, addr string) *rawClient {
	t.Helper()
	link, _, err := tcp.Dialer{}.Dial(bounded(t), addr, wire.Hello{Purpose: wire.ForClient}.Encode())
	must(t, err)
	t.Cleanup(func() { _ = link.Close() })
	return &rawClient{t: t, link: link}
}

// rawGreet sends first to the leader of addr's cluster, and returns its verdict.
func rawGreet(t testing.TB, addr string, first wire.Message) (r *rawClient, verdict wire.Message) {
	t.Helper()
	harness.WaitFor(t, "a leader's verdict", func() bool {
		r = rawConnect(t, addr)
		r.send(first)
		var err error
		verdict, err = r.read()
		redirect, redirected := verdict.(*wire.Redirect)
		if redirected && redirect.Leader != "" {
			addr = redirect.Leader
		}
		if redirected || err != nil {
			_ = r.link.Close()
			return false
		}
		return true
	})
	return r, verdict
}

func rawOpen(t testing.TB, addr string) *rawClient { return rawOpenAs(t, addr, uuid.New()) }

func rawOpenAs(t testing.TB, addr string, id [16]byte) *rawClient {
	t.Helper()
	r, verdict := rawGreet(t, addr, &wire.Open{ID: id})
	r.session = wire.Session{ID: id, Epoch: as[*wire.Welcome](t, verdict).Epoch}
	return r
}

// resume carries r's session on over a second connection.
func (r *rawClient) resume(addr string, floor uint64) *rawClient {
	r.t.Helper()
	next, verdict := rawGreet(r.t, addr, &wire.Resume{Session: r.session, Floor: floor})
	as[*wire.Welcome](r.t, verdict)
	next.session = r.session
	return next
}

// ping makes this the session's connection, which the leader keeps open however
// long it is silent.
func (r *rawClient) ping() *rawClient {
	r.t.Helper()
	r.send(new(wire.Ping))
	as[*wire.Pong](r.t, r.next())
	return r
}

func as[M wire.Message](t testing.TB, m wire.Message) M {
	t.Helper()
	typed, ok := m.(M)
	if !ok {
		t.Fatalf("got %T %+v; want a %T", m, m, typed)
	}
	return typed
}

func batch(floor, first uint64, cmds ...string) *wire.Batch {
	b := &wire.Batch{Floor: floor, First: first}
	for _, cmd := range cmds {
		b.Commands.Add((&wire.Command{Body: []byte(cmd)}).Encode())
	}
	return b
}

func (r *rawClient) send(m wire.Message) {
	r.t.Helper()
	must(r.t, r.link.WriteMessage(m))
}

func (r *rawClient) read() (wire.Message, error) {
	if err := r.link.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	return r.link.ReadMessage(wire.MaxFrame)
}

func (r *rawClient) next() wire.Message {
	r.t.Helper()
	m, err := r.read()
	must(r.t, err)
	return m
}

// wantAcks checks that the next message acks numbers first, first+1 and so on.
func (r *rawClient) wantAcks(first uint64, replies ...string) {
	r.t.Helper()
	acks := as[*wire.Acks](r.t, r.next())
	if acks.First != first || len(acks.Replies) != len(replies) {
		r.t.Fatalf("got %d acks from number %d; want %d from %d", len(acks.Replies), acks.First, len(replies), first)
	}
	for i, want := range replies {
		if got, err := outcomeOf(r.t, acks.Replies[i]); err != nil || string(got) != want {
			r.t.Fatalf("number %d got the reply %q and the error %v; want %q", first+uint64(i), got, err, want)
		}
	}
}

func outcomeOf(t testing.TB, encoded []byte) ([]byte, error) {
	t.Helper()
	reply, err := wire.DecodeReply(encoded)
	must(t, err)
	return reply.Result()
}

// wantHangUp checks that the node closes the connection with nothing more said.
func (r *rawClient) wantHangUp() {
	r.t.Helper()
	if m, err := r.read(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatalf("got %T and the error %v; want the connection closed", m, err)
	}
}
