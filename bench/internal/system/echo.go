package system

import (
	"context"
	"io"
	"net"
	"sync/atomic"

	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/loopback"
)

// startEcho sends each command to a server that sends it back. That is the least that
// any system can spend on a client with a connection of its own.
func startEcho(ctx context.Context, _ string, inFlight int) (running, error) {
	l, err := net.Listen("tcp", loopback.Any)
	if err != nil {
		return running{}, err
	}
	var echoed atomic.Uint64
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go echo(conn, &echoed)
		}
	}()
	callers := make([]load.Caller, inFlight)
	err = load.Each(ctx, inFlight, Backlog, func(_ context.Context, i int) error {
		conn, err := net.Dial("tcp", l.Addr().String())
		reply := make([]byte, load.CommandSize)
		callers[i] = func(_ context.Context, cmd []byte) error {
			_, err := conn.Write(cmd)
			if err == nil {
				_, err = io.ReadFull(conn, reply)
			}
			return err
		}
		return err
	})
	return running{callers, func() ([]uint64, error) { return []uint64{echoed.Load()}, nil }}, err
}

func echo(conn net.Conn, echoed *atomic.Uint64) {
	cmd := make([]byte, load.CommandSize)
	for {
		if _, err := io.ReadFull(conn, cmd); err != nil {
			return
		}
		echoed.Add(1)
		if _, err := conn.Write(cmd); err != nil {
			return
		}
	}
}
