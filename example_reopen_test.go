package raftonce_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/raftonce/raftonce"
)

// With Reopen, a client outlives an outage that its session does not.
func ExampleClientConfig_reopen() {
	ctx, node, stop := startDemoNode(raftonce.Config{Service: new(diary), SessionTTL: 2 * time.Second})
	defer stop()
	var network cable
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{
		Addrs:  []string{node.Addr()},
		Reopen: true,
		Dial:   network.dial,
		Logger: slog.New(slog.DiscardHandler),
	})
	orPanic(err)
	defer func() { _ = client.Close() }()
	_, err = client.Submit(ctx, []byte("before the outage"))
	orPanic(err)

	network.setPulled(true)
	pending, err := client.SubmitAsync(ctx, []byte("during the outage"))
	orPanic(err)
	pollUntil(ctx, func() bool { return node.Status().Sessions == 0 })
	network.setPulled(false)

	_, err = pending.Wait(ctx)
	fmt.Println("the session expired:", errors.Is(err, raftonce.ErrSessionExpired))
	_, err = client.Submit(ctx, []byte("after the outage"))
	orPanic(err)
	printDiary(ctx, client, 2)
	// Output:
	// the session expired: true
	// before the outage
	// after the outage
}

// A cable is a client's network, which can be taken away.
type cable struct {
	mu     sync.Mutex
	pulled bool
	conns  []net.Conn
}

func (c *cable) dial(ctx context.Context, addr string) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pulled {
		return nil, errors.New("the cable is pulled")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err == nil {
		c.conns = append(c.conns, conn)
	}
	return conn, err
}

func (c *cable) setPulled(pulled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		_ = conn.Close()
	}
	c.pulled, c.conns = pulled, nil
}
