package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/raftonce/raftonce"
)

const (
	// batch is how many commands a round has in flight together.
	batch = 8
	// roundInterval leaves the processor to the nodes.
	roundInterval = 10 * time.Millisecond
	// lifetime bounds all of a client's waits together.
	lifetime = 5 * time.Minute
)

// caller feeds two streams: its name, and its name with "-keyed".
type caller struct {
	name   string
	client *raftonce.Client
	events *raftonce.Subscription
	// retrier repeats the client's keys from another session.
	retrier *raftonce.Client
}

// runClient prints the number of each round that has gone right, and stops at the first that has not.
func runClient(name, addrs string) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), lifetime)
	defer cancel()
	c := caller{name: name}
	if c.client, err = raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{addrs}, Name: name}); err != nil {
		return err
	}
	defer func() { _ = c.client.Close() }()
	if c.retrier, err = raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{addrs}}); err != nil {
		return err
	}
	defer func() { _ = c.retrier.Close() }()
	if c.events, err = c.client.Subscribe(ctx); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, c.events.Close)()

	stop := make(chan struct{})
	go func() { // a read cannot be called off, so this may last as long as the process
		defer close(stop)
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	for round, tick := 1, time.Tick(roundInterval); ; round++ {
		if err := c.run(ctx, round); err != nil {
			return fmt.Errorf("round %d: %w", round, err)
		}
		fmt.Println(round)
		select {
		case <-tick:
		case <-stop:
			return nil
		}
	}
}

// run is one round: a batch of commands, one with a key and its retry, their events, and a query.
func (c *caller) run(ctx context.Context, round int) error {
	var (
		commands []string
		pending  []*raftonce.Pending
	)
	for i := range batch {
		cmd := fmt.Sprint(c.name, " ", (round-1)*batch+i+1)
		p, err := c.client.SubmitAsync(ctx, []byte(cmd), raftonce.WithCursor([]byte(cmd)))
		if err != nil {
			return err
		}
		commands, pending = append(commands, cmd), append(pending, p)
	}
	for i, p := range pending {
		if reply, err := p.Wait(ctx); err != nil || string(reply) != commands[i] {
			return mismatch("the reply", reply, err, commands[i])
		}
	}

	keyed := fmt.Sprint(c.name, "-keyed ", round)
	for _, client := range []*raftonce.Client{c.client, c.retrier} {
		if reply, err := client.Submit(ctx, []byte(keyed), raftonce.WithKey(keyed)); err != nil || string(reply) != keyed {
			return mismatch("the key's reply", reply, err, keyed)
		}
	}

	for _, want := range append(commands, keyed) {
		if event := <-c.events.Events(); string(event) != want {
			return mismatch("the event", event, c.events.Err(), want)
		}
	}
	last := fmt.Sprint(round * batch)
	if answer, err := c.retrier.Query(ctx, []byte(c.name)); err != nil || string(answer) != last {
		return mismatch("the query's answer", answer, err, last)
	}
	return nil
}

func mismatch(what string, got []byte, err error, want string) error {
	if err != nil {
		return fmt.Errorf("waiting for %s %q: %w", what, want, err)
	}
	return fmt.Errorf("%s is %q; want %q", what, got, want)
}
