package main

import (
	"context"
	"errors"

	"github.com/raftonce/raftonce/examples/internal/child"
)

// A life is what one producer process does before it is killed.
type life struct {
	Last  uint64 // the number of the last line to submit
	Flush bool   // wait for the acks too
}

type account struct {
	Cursor  uint64 // the lines that earlier lives got through
	Failure string
}

// live runs a producer in a process of its own, and kills that with SIGKILL as
// soon as it has done its part. It returns the cursor that the producer found.
func live(ctx context.Context, addr, path string, l life) (cursor uint64, _ error) {
	producer, err := child.Start[life, account]("the producer", addr, path)
	if err != nil {
		return 0, err
	}
	a, err := producer.Ask(ctx, l)
	if stuck := producer.Kill(); stuck != nil {
		return 0, errors.Join(err, stuck)
	}
	switch {
	case err != nil && ctx.Err() == nil:
		err = errors.Join(err, errors.New(producer.LogTail()))
	case a.Failure != "":
		err = errors.New(a.Failure)
	}
	return a.Cursor, err
}

// runProducer is the other side of live. It never closes its client: it is here to be killed.
func runProducer(addr, path string) error {
	child.IgnoreSignals()
	return <-child.Serve(func(l life) (a account, _ error) {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		client, cursor, err := dialProducer(ctx, addr)
		if err == nil {
			err = produce(ctx, client, path, cursor, l.Last)
		}
		if err == nil && l.Flush {
			err = client.Flush(ctx)
		}
		if a.Cursor = cursor.lines; err != nil {
			a.Failure = err.Error()
		}
		return a, nil
	})
}
