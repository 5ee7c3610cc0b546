package raftonce_test

import (
	"errors"
	"fmt"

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
