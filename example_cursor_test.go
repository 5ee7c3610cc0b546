package raftonce_test

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/raftonce/raftonce"
)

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
