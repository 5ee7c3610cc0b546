package raftonce_test

import (
	"context"
	"fmt"

	"github.com/raftonce/raftonce"
)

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
