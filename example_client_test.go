package raftonce_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/raftonce/raftonce"
)

func ExampleClient_Submit() {
	ctx, client, stop := startDemo(raftonce.Config{Service: new(adder)})
	defer stop()

	for _, cmd := range [][]byte{[]byte("7"), []byte("seven"), make([]byte, 2<<20)} {
		reply, err := client.Submit(ctx, cmd)
		var refusal *raftonce.ServiceError
		switch {
		case err == nil:
			fmt.Printf("applied: %s\n", reply)
		case errors.As(err, &refusal):
			fmt.Println("applied, and the service said:", refusal.Message)
		case errors.Is(err, raftonce.ErrNotApplied):
			fmt.Println("not applied; too large:", errors.Is(err, raftonce.ErrTooLarge))
		case errors.Is(err, raftonce.ErrUnknownOutcome):
			fmt.Println("it may have applied, so do not submit it again")
		}
	}
	// Output:
	// applied: 7
	// applied, and the service said: "seven" is not a number
	// not applied; too large: true
}

func ExampleClient_SubmitAsync() {
	ctx, client, stop := startDemo(raftonce.Config{Service: new(adder)})
	defer stop()

	var last *raftonce.Pending
	for range 1000 {
		pending, err := client.SubmitAsync(ctx, []byte("1"))
		orPanic(err)
		last = pending
	}
	orPanic(client.Flush(ctx))
	sum, err := last.Wait(ctx)
	orPanic(err)
	fmt.Printf("sum: %s\n", sum)
	// Output: sum: 1000
}

// A producer that restarts goes on from its cursor, with nothing repeated or skipped.
func ExampleWithCursor() {
	ctx, node, stop := startDemoNode(raftonce.Config{Service: new(diary)})
	defer stop()

	produce := func(input []string) *raftonce.Client {
		client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}, Name: "importer"})
		orPanic(err)
		next := 0
		if cursor := client.Cursor(); cursor != nil {
			next, err = strconv.Atoi(string(cursor))
			orPanic(err)
		}
		for ; next < len(input); next++ {
			cursor := []byte(strconv.Itoa(next + 1))
			_, err := client.SubmitAsync(ctx, []byte(input[next]), raftonce.WithCursor(cursor))
			orPanic(err) // to go on would move the cursor past an item that was not sent
		}
		orPanic(client.Flush(ctx))
		return client
	}

	input := []string{"north", "east", "south", "west"}
	first := produce(input[:2]) // it gets no further, and does not close its session
	defer func() { _ = first.Close() }()
	second := produce(input)
	defer func() { _ = second.Close() }()
	fmt.Printf("the second producer began at item %s\n", second.Cursor())

	_, err := first.Submit(ctx, []byte("south"))
	fmt.Println("the first is fenced:", errors.Is(err, raftonce.ErrFenced))
	printDiary(ctx, second, len(input))
	// Output:
	// the second producer began at item 2
	// the first is fenced: true
	// north
	// east
	// south
	// west
}

func ExampleWithDeadline() {
	ctx, client, stop := startDemo(raftonce.Config{Service: new(diary)})
	defer stop()

	_, err := client.Submit(ctx, []byte("pay 10"), raftonce.WithDeadline(time.Now().Add(time.Hour)))
	orPanic(err)

	// This is how a command looks that was held up for two hours on its way.
	_, err = client.Submit(ctx, []byte("pay 20"), raftonce.WithDeadline(time.Now().Add(-time.Hour)))
	fmt.Println("too late:", errors.Is(err, raftonce.ErrDeadlinePassed))
	fmt.Println("not applied:", errors.Is(err, raftonce.ErrNotApplied))
	printDiary(ctx, client, 1)
	// Output:
	// too late: true
	// not applied: true
	// pay 10
}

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

// A readableAdder is an adder that answers queries.
type readableAdder struct{ adder }

func (a *readableAdder) Query(_ *raftonce.QueryContext, query []byte) ([]byte, error) {
	if string(query) != "sum" {
		return nil, fmt.Errorf("%q is no query", query)
	}
	return []byte(strconv.Itoa(a.Sum)), nil
}

func ExampleClient_Query() {
	ctx, client, stop := startDemo(raftonce.Config{Service: new(readableAdder)})
	defer stop()

	_, err := client.SubmitAsync(ctx, []byte("42"))
	orPanic(err)
	sum, err := client.Query(ctx, []byte("sum")) // it sees the command, acked or not
	orPanic(err)
	fmt.Printf("sum: %s\n", sum)
	// Output: sum: 42
}

func ExampleNewClient() {
	ctx, node, stop := startDemoNode(raftonce.Config{Service: new(adder)})
	defer stop()
	addrs := []string{node.Addr()}

	client, err := raftonce.NewClient(raftonce.ClientConfig{Addrs: addrs})
	orPanic(err)
	defer func() { _ = client.Close() }()
	for range 2 {
		pending, err := client.SubmitAsync(ctx, []byte("42"), raftonce.WithKey("request-17"))
		orPanic(err)
		sum, err := pending.Wait(ctx)
		orPanic(err)
		fmt.Printf("sum: %s, replayed: %t\n", sum, pending.Replayed())
	}
	// Output:
	// sum: 42, replayed: false
	// sum: 42, replayed: true
}

func ExampleNode_Read() {
	service := new(adder)
	ctx, node, stop := startDemoNode(raftonce.Config{Service: service})
	defer stop()
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}})
	orPanic(err)
	defer func() { _ = client.Close() }()
	_, err = client.Submit(ctx, []byte("42")) // a Read on any node now shows it
	orPanic(err)

	var sum int
	err = node.Read(ctx, func() { sum = service.Sum })
	orPanic(err)
	fmt.Println("sum:", sum)
	// Output: sum: 42
}

func ExampleNode_ReadStale() {
	service := new(adder)
	ctx, node, stop := startDemoNode(raftonce.Config{Service: service})
	defer stop()
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}})
	orPanic(err)
	defer func() { _ = client.Close() }()
	_, err = client.Submit(ctx, []byte("42")) // of several nodes, only the one that acked is sure to show it
	orPanic(err)

	var sum int
	err = node.ReadStale(func() { sum = service.Sum })
	orPanic(err)
	fmt.Println("sum on this node:", sum)
	// Output: sum on this node: 42
}
