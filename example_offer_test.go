package raftonce_test

import (
	"bytes"
	"errors"
	"fmt"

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
