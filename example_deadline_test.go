package raftonce_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/raftonce/raftonce"
)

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
