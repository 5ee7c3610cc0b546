package admin

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// clientOf returns a client that knows the node "a". Each node answers by its script.
func clientOf(t *testing.T, scripts map[string]func(*line)) *Client {
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	connect := func(ctx context.Context, addr string) (net.Conn, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		near, far := net.Pipe()
		serving.Go(func() {
			defer func() { _ = far.Close() }()
			if link := tcp.NewConn(far); greet(link) == nil {
				scripts[addr](&line{link: link})
			}
		})
		return near, nil
	}
	return &Client{Addrs: []string{"a"}, Dialer: tcp.Dialer{Connect: connect}}
}

// greet answers the handshake with the dialler's own greeting, and reads the request.
func greet(link *tcp.Conn) error {
	start := make([]byte, len("RONC")+1)
	if _, err := io.ReadFull(link, start); err != nil {
		return err
	}
	hello, err := link.ReadFrame(wire.MaxFrame)
	if err == nil {
		err = link.WriteFrames(tcp.AppendFrame(start, func(b []byte) []byte { return append(b, hello...) }))
	}
	if err == nil {
		_, err = tcp.AcceptRequest[request](link)
	}
	return err
}

func TestOrderFollowsALeaderThatChangesAfterLongWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clientOf(t, map[string]func(*line){
			"a": func(out *line) {
				working, stop := context.WithTimeout(t.Context(), 2*searchTimeout)
				defer stop()
				out.beat(working)
				_ = out.send(answer{Final: true, Redirect: true, LeaderAddr: "b"}, nil)
			},
			"b": func(out *line) { _ = out.send(answer{Final: true}, nil) },
		})
		if err := c.Add(t.Context(), "n4", "127.0.0.1:7004"); err != nil {
			t.Error(err)
		}
	})
}

func TestSearchForALeaderEndsAndSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clientOf(t, map[string]func(*line){
			"a": func(out *line) { _ = out.send(answer{Final: true, Redirect: true, Error: "not the leader"}, nil) },
		})
		if err := c.End(t.Context(), 1); err == nil || !strings.Contains(err.Error(), "found no leader") || !strings.Contains(err.Error(), "a: not the leader") {
			t.Errorf("with no timeout: %v", err)
		}
		impatient := errors.New("the operator's timeout")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second+searchPause/2, impatient)
		defer cancel()
		if err := c.End(ctx, 1); !errors.Is(err, impatient) {
			t.Errorf("with a timeout: %v", err)
		}
	})
}

func TestBackupThatCannotBeWrittenDoesNotBlameTheNode(t *testing.T) {
	c := clientOf(t, map[string]func(*line){"a": func(out *line) { _, _ = out.Write([]byte("chunk")) }})
	full := errors.New("the disk is full")
	r, w := io.Pipe()
	r.CloseWithError(full)
	if err := c.Backup(t.Context(), w); !errors.Is(err, full) || strings.Contains(err.Error(), "no answer") {
		t.Errorf("got %v", err)
	}
}

func TestRequestThatNoNodeWouldReadIsNotSent(t *testing.T) {
	c := clientOf(t, map[string]func(*line){"a": func(*line) {}})
	err := c.DeleteName(t.Context(), strings.Repeat("n", tcp.MaxRequest))
	if err == nil || errors.Is(err, ack.ErrUnknownOutcome) || !strings.Contains(err.Error(), "too long") {
		t.Fatalf("got the error %v; want one that names the length, and leaves no doubt", err)
	}
}
