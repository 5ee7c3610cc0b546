package client

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestFinderGetsPastAFrozenNodeToAMemberItWasNeverGiven(t *testing.T) {
	leader := newNode(t, welcomeAll)
	frozen := newNode(t, func(wire.Message) wire.Message {
		<-t.Context().Done()
		return new(wire.Redirect)
	})
	follower := newNode(t, func(wire.Message) wire.Message {
		return &wire.Redirect{Leader: frozen.addr, Members: []string{frozen.addr, leader.addr}}
	})
	f := newFinder(tcp.Dialer{}, []string{frozen.addr, follower.addr}, quiet)
	link, _, err := f.find(bounded(t), new(wire.Open), nil)
	if err != nil || f.leader != leader.addr {
		t.Fatalf("the finder chose %s, with the error %v; want %s", f.leader, err, leader.addr)
	}
	_ = link.Close()
}

func TestFinderAsksAgainUntilThereIsALeader(t *testing.T) {
	var asked atomic.Int32
	n := newNode(t, func(wire.Message) wire.Message {
		if asked.Add(1) <= 5 {
			return new(wire.Redirect)
		}
		return welcome()
	})
	if session := dial(t, n.addr).Session(); session != welcome().Epoch {
		t.Fatalf("the session is %d", session)
	}
}

func TestDialGivesUpOnlyIfEveryNodeRefusesIt(t *testing.T) {
	refuser := serve(t, func(*tcp.Conn, []byte) ([]byte, func(), error) {
		return nil, nil, &tcp.RefusedError{Reason: "another cluster"}
	})
	_, err := Dial(bounded(t), Config{Addrs: []string{refuser}, Log: quiet})
	if refusal := new(tcp.RefusedError); !errors.As(err, &refusal) || refusal.Reason != "another cluster" {
		t.Fatalf("got the error %v", err)
	}
	dial(t, refuser, newNode(t, welcomeAll).addr)
}
