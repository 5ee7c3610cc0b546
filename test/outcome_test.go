package test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

func TestContextThatHasEndedAcceptsNothing(t *testing.T) {
	t.Parallel()
	service := newList()
	client := dial(t, startAlone(t, raftonce.Config{Service: service}).Addr())

	_, err := client.Submit(ended(t), []byte("too late"))
	wantOutcome(t, err, raftonce.ErrNotApplied, context.Canceled)
	_, err = client.SubmitAsync(ended(t), []byte("too late"))
	wantOutcome(t, err, raftonce.ErrNotApplied, context.Canceled)

	submit(t, client, "in time", "1")
	wantItems(t, service, "in time")
}

func TestCallerWhoseContextEndsAfterAcceptanceCanWaitAgain(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	service := g.list()
	client := dial(t, startAlone(t, raftonce.Config{Service: service}).Addr())

	ctx, cancel := context.WithCancel(bounded(t))
	defer cancel()
	go func() {
		select {
		case <-g.reached:
			cancel()
		case <-ctx.Done():
		}
	}()
	_, err := client.Submit(ctx, []byte("hold"))
	wantOutcome(t, err, raftonce.ErrUnknownOutcome, context.Canceled)
	var unknown *raftonce.PendingError
	if !errors.As(err, &unknown) {
		t.Fatalf("the error %v gives no access to the Pending", err)
	}
	if isClosed(unknown.Pending.Done()) {
		t.Fatal("the Pending is done before its command has applied")
	}

	next := accept(t, client, "next")
	g.open()
	wantReply(t, next, "2")
	harness.Receive(t, "the Pending to be done", unknown.Pending.Done())
	// Once there is a result, it wins over a context that has ended.
	for range 20 {
		if reply, err := unknown.Pending.Wait(ended(t)); err != nil || string(reply) != "1" {
			t.Fatalf("waiting again gave %q and %v", reply, err)
		}
	}
	wantItems(t, service, "hold", "next")
}

func TestCommandRefusedByTheServiceHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		err  error
		want raftonce.ServiceError
	}{
		"plain":   {errors.New("no"), raftonce.ServiceError{Message: "no"}},
		"coded":   {&raftonce.ServiceError{Code: -409, Message: "sold"}, raftonce.ServiceError{Code: -409, Message: "sold"}},
		"wrapped": {fmt.Errorf("lot 7: %w", &raftonce.ServiceError{Code: 3, Message: "sold"}), raftonce.ServiceError{Code: 3, Message: "lot 7: sold"}},
		// A service that passes on one of our errors has applied all the same.
		"borrowed": {raftonce.ErrNotApplied, raftonce.ServiceError{Message: raftonce.ErrNotApplied.Error()}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			service := &list{then: func(_ *raftonce.Context, cmd string) ([]byte, error) {
				if cmd == "middle" {
					return nil, c.err
				}
				return nil, nil
			}}
			client := dial(t, startAlone(t, raftonce.Config{Service: service}).Addr())

			pendings := acceptAll(t, client, []string{"first", "middle", "last"})
			wantReply(t, pendings[0], "1")
			wantReply(t, pendings[2], "3")
			_, err := pendings[1].Wait(bounded(t))
			wantOutcome(t, err, errApplied)
			if got := new(raftonce.ServiceError); !errors.As(err, &got) || got.Code != c.want.Code || got.Message != c.want.Message {
				t.Fatalf("got %#v; want %#v", got, c.want)
			}
			submit(t, client, "fourth", "4")
		})
	}
}

func TestResultOverTheLimitIsAnErrorOfACommandThatApplied(t *testing.T) {
	t.Parallel()
	const limit = 5000 // an error's text may always have 4 KiB
	service := &list{then: func(c *raftonce.Context, cmd string) ([]byte, error) {
		switch cmd {
		case "fits":
			return make([]byte, limit), nil
		case "reply":
			return make([]byte, limit+1), nil
		case "error":
			return nil, errors.New(strings.Repeat("x", limit+1))
		case "offer":
			c.Offer(make([]byte, limit+1))
		}
		return nil, nil
	}}
	client := dial(t, startAlone(t, raftonce.Config{Service: service, Limits: raftonce.Limits{MaxMessageBytes: limit}}).Addr())

	submit(t, client, "fits", string(make([]byte, limit)))
	for _, cmd := range []string{"reply", "error", "offer"} {
		_, err := client.Submit(bounded(t), []byte(cmd))
		wantOutcome(t, err, errApplied, raftonce.ErrTooLarge)
	}
	submit(t, client, "after", "5")
	wantItems(t, service, "fits", "reply", "error", "offer", "after")
}

func TestFlushWaitsForEveryAckWhateverItsReply(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	refuser := &list{then: func(*raftonce.Context, string) ([]byte, error) { return nil, errors.New("no") }}
	client := dial(t, startAlone(t, raftonce.Config{Service: raftonce.Group(refuser, g.list())}).Addr())
	must(t, client.Flush(bounded(t)))

	pendings := acceptAll(t, client, append(numbered("c", 50), "hold"))
	wantOutcome(t, client.Flush(brief(t)), raftonce.ErrUnknownOutcome, context.DeadlineExceeded)

	g.open()
	must(t, client.Flush(bounded(t)))
	for _, pending := range pendings {
		_, err := pending.Wait(ended(t))
		wantOutcome(t, err, errApplied)
	}
}

func TestCallerMayReuseItsBufferOnceTheCallHasReturned(t *testing.T) {
	t.Parallel()
	service := newList()
	client := dial(t, startAlone(t, raftonce.Config{Service: service}).Addr())

	cmds := numbered("c", 500)
	buffer := make([]byte, 0, 8)
	for _, cmd := range cmds {
		_, err := client.SubmitAsync(bounded(t), append(buffer, cmd...))
		must(t, err)
		clear(buffer[:cap(buffer)])
	}
	must(t, client.Flush(bounded(t)))
	wantItems(t, service, cmds...)
}

func TestEachOfManyGoroutinesOnOneClientGetsItsOwnReply(t *testing.T) {
	t.Parallel()
	const callers, each = 50, 20
	service := newList()
	client := dial(t, startAlone(t, raftonce.Config{Service: service, Limits: raftonce.Limits{WindowCommands: 32}}).Addr())

	ctx, want := bounded(t), make([]string, callers*each)
	var running sync.WaitGroup
	for _, caller := range numbered("caller", callers) {
		running.Go(func() {
			for _, cmd := range numbered(caller+"-", each) {
				reply, err := client.Submit(ctx, []byte(cmd))
				position, _ := strconv.Atoi(string(reply))
				if err != nil || position < 1 || position > len(want) {
					t.Errorf("%s got %q and %v", cmd, reply, err)
					return
				}
				want[position-1] = cmd
			}
		})
	}
	running.Wait()
	wantItems(t, service, want...)
}

// careless returns a nil pointer, which as an error is not nil.
type careless struct{ *list }

func (c careless) Apply(ctx *raftonce.Context, cmd []byte) ([]byte, error) {
	reply, _ := c.list.Apply(ctx, cmd)
	return reply, (*raftonce.ServiceError)(nil)
}

func TestANilPointerAsAnErrorIsNoError(t *testing.T) {
	t.Parallel()
	for _, service := range []raftonce.Service{careless{newList()}, raftonce.Group(careless{newList()})} {
		submit(t, dial(t, startAlone(t, raftonce.Config{Service: service}).Addr()), "a", "1")
	}
}

// The client holds its next batch back for a caller that it takes to be waiting.
func TestACallerThatPanicsInWaitHoldsUpNobody(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	client := dial(t, startAlone(t, raftonce.Config{Service: g.list()}).Addr())
	first := accept(t, client, "hold")
	harness.Receive(t, "the service to block", g.reached) // so the command has no ack when Wait is called
	func() {
		defer func() {
			if recover() == nil {
				t.Error("Wait has not panicked")
			}
		}()
		var none context.Context
		_, _ = first.Wait(none)
	}()
	g.open()
	harness.Receive(t, "the first ack", first.Done())
	submit(t, client, "b", "2")
}

// The window counts each of these replies for 256 bytes, and the connection's queue for 4,000.
func TestAWindowOfWordyErrorsDoesNotCostTheConnection(t *testing.T) {
	t.Parallel()
	const length = 4000
	refusal := errors.New(strings.Repeat("x", length))
	node := startAlone(t, raftonce.Config{
		Service: &list{then: func(*raftonce.Context, string) ([]byte, error) { return nil, refusal }},
		Limits:  raftonce.Limits{WindowCommands: 1 << 15},
	})
	var dials atomic.Int64
	client := dialWith(t, raftonce.ClientConfig{Addrs: []string{node.Addr()}, Dial: countingDial(&dials)})
	before := dials.Load()
	for i, pending := range acceptAll(t, client, numbered("c", 30000)) {
		if _, err := pending.Wait(bounded(t)); !errors.As(err, new(*raftonce.ServiceError)) {
			t.Fatalf("command %d: %v", i, err)
		}
	}
	if again := dials.Load() - before; again > 0 {
		t.Errorf("with texts of %d bytes, the client had to connect %d more times", length, again)
	}
}

func countingDial(dials *atomic.Int64) func(context.Context, string) (net.Conn, error) {
	return func(ctx context.Context, addr string) (net.Conn, error) {
		dials.Add(1)
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return nil, err
		}
		return gigabit{conn}, nil
	}
}

// gigabit reads no more than about 100 MB a second.
type gigabit struct{ net.Conn }

func (c gigabit) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	time.Sleep(time.Duration(n) * 10 * time.Nanosecond)
	return n, err
}
