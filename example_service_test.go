package raftonce_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/raftonce/raftonce"
)

// A shop asks for each order to be shipped.
type shop struct{ diary }

func (s *shop) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	item, ok := bytes.CutPrefix(cmd, []byte("order "))
	if !ok {
		return nil, raftonce.ErrUnknownCommand
	}
	c.Offer(fmt.Appendf(nil, "ship %s", item))
	return []byte("ordered"), nil
}

// A warehouse ships what another service asks for.
type warehouse struct{ diary }

func (w *warehouse) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	item, ok := bytes.CutPrefix(cmd, []byte("ship "))
	if !ok {
		return nil, raftonce.ErrUnknownCommand
	}
	if c.Origin().Kind != raftonce.FromService {
		return nil, errors.New("only a service may ask for shipping")
	}
	w.note("shipped %s for service %d", item, c.Origin().Service)
	return nil, nil
}

// The services of a group talk to each other through offers.
func ExampleGroup() {
	ctx, client, stop := startDemo(raftonce.Config{Service: raftonce.Group(new(shop), new(warehouse))})
	defer stop()

	for _, cmd := range []string{"order tea", "order jam", "ship gold"} {
		reply, err := client.Submit(ctx, []byte(cmd))
		var refusal *raftonce.ServiceError
		if errors.As(err, &refusal) {
			fmt.Printf("%s: %s\n", cmd, refusal.Message)
			continue
		}
		orPanic(err)
		fmt.Printf("%s: %s\n", cmd, reply)
	}
	printDiary(ctx, client, 2)
	// Output:
	// order tea: ordered
	// order jam: ordered
	// ship gold: only a service may ask for shipping
	// shipped tea for service 0
	// shipped jam for service 0
}

// A boxOffice holds a seat for a while, unless it is paid for.
type boxOffice struct{ diary }

func (b *boxOffice) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if c.Origin().Kind == raftonce.FromTimer {
		b.note("%s is free again", cmd)
		return nil, nil
	}
	switch verb, seat, _ := strings.Cut(string(cmd), " "); verb {
	case "hold":
		c.Schedule(seat, c.Now().Add(time.Hour), []byte(seat))
	case "hurry": // the same key, so this moves the timer
		c.Schedule(seat, c.Now().Add(10*time.Millisecond), []byte(seat))
	case "pay":
		if c.Cancel(seat) {
			b.note("%s is sold", seat)
		}
	default:
		return nil, raftonce.ErrUnknownCommand
	}
	return nil, nil
}

// A service sets, moves and cancels timers by key.
func Example_timers() {
	ctx, client, stop := startDemo(raftonce.Config{Service: new(boxOffice)})
	defer stop()

	for _, cmd := range []string{"hold A1", "hold B2", "pay A1", "hurry B2"} {
		_, err := client.Submit(ctx, []byte(cmd))
		orPanic(err)
	}
	printDiary(ctx, client, 2)
	// Output:
	// A1 is sold
	// B2 is free again
}

// A kitchen tells each caller how its dish is getting on.
type kitchen struct{ diary }

func (k *kitchen) Apply(c *raftonce.Context, dish []byte) ([]byte, error) {
	for _, stage := range []string{"taken", "cooked", "served"} {
		if !c.Send(c.Origin().Session, fmt.Appendf(nil, "%s: %s", dish, stage)) {
			return []byte("you are not listening"), nil
		}
	}
	return nil, nil
}

func ExampleClient_Subscribe() {
	ctx, client, stop := startDemo(raftonce.Config{Service: new(kitchen)})
	defer stop()

	reply, err := client.Submit(ctx, []byte("salad"))
	orPanic(err)
	fmt.Printf("%s\n", reply)

	subscription, err := client.Subscribe(ctx)
	orPanic(err)
	defer subscription.Close()
	defer context.AfterFunc(ctx, subscription.Close)() // so that the loop ends with ctx

	_, err = client.Submit(ctx, []byte("soup"))
	orPanic(err)
	for event := range subscription.Events() {
		fmt.Printf("%s\n", event)
		if string(event) == "soup: served" {
			return
		}
	}
	fmt.Println(subscription.Err())
	// Output:
	// you are not listening
	// soup: taken
	// soup: cooked
	// soup: served
}

// A cashier has each command charged, outside the cluster.
type cashier struct{ diary }

func (*cashier) Apply(c *raftonce.Context, order []byte) ([]byte, error) {
	return nil, c.EffectOn("cards", order)
}

// A provider stands for a payment provider whose first answer gets lost.
type provider struct {
	seen map[string]bool
	done chan struct{}
}

func (p *provider) charge(_ context.Context, id string, order []byte) error {
	if p.seen[id] {
		fmt.Println("dropped a repeat")
		close(p.done)
		return nil
	}
	p.seen[id] = true
	fmt.Printf("charged for %s\n", order)
	return errors.New("the answer was lost")
}

// An effect is handled at least once. Its ID lets the other side make that once.
func ExampleEffectHandler() {
	payments := &provider{seen: map[string]bool{}, done: make(chan struct{})}
	ctx, client, stop := startDemo(raftonce.Config{
		Service: new(cashier),
		Effects: func(ctx context.Context, effect raftonce.Effect) error {
			return payments.charge(ctx, effect.ID, effect.Body)
		},
	})
	defer stop()

	_, err := client.Submit(ctx, []byte("order 17"))
	orPanic(err)
	select {
	case <-payments.done:
	case <-ctx.Done():
	}
	// Output:
	// charged for order 17
	// dropped a repeat
}

// A doorman notes which sessions come and go.
type doorman struct{ diary }

func (d *doorman) SessionOpened(_ *raftonce.Context, s raftonce.Session) {
	d.note("%q opened", s.Name)
}

func (d *doorman) SessionEnded(_ *raftonce.Context, s raftonce.Session, why raftonce.EndReason) {
	d.note("%q ended: %v", s.Name, why)
}

func ExampleSessionObserver() {
	ctx, node, stop := startDemoNode(raftonce.Config{Service: new(doorman)})
	defer stop()
	dialAs := func(name string) *raftonce.Client {
		client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}, Name: name})
		orPanic(err)
		return client
	}

	first := dialAs("worker")
	defer func() { _ = first.Close() }()
	second := dialAs("worker")
	defer func() { _ = second.Close() }()
	printDiary(ctx, second, 3)
	// Output:
	// "worker" opened
	// "worker" ended: fenced
	// "worker" opened
}
