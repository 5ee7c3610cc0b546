package raftonce_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/raftonce/raftonce"
)

// A cashier has each command charged, outside the cluster.
type cashier struct{ diary }

func (*cashier) Apply(c *raftonce.Context, order []byte) ([]byte, error) {
	c.Effect(order)
	return nil, nil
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
