package raftonce_test

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/raftonce/raftonce"
)

// Check keeps a malformed command out of the log.
func ExampleConfig_check() {
	ctx, client, stop := startDemo(raftonce.Config{
		Service: new(diary),
		Check: func(cmd []byte) error {
			if !json.Valid(cmd) {
				return errors.New("a command must be JSON")
			}
			return nil
		},
	})
	defer stop()

	_, err := client.Submit(ctx, []byte(`{"pay": 10`))
	fmt.Println("rejected:", errors.Is(err, raftonce.ErrRejected))
	fmt.Println("not applied:", errors.Is(err, raftonce.ErrNotApplied))
	_, err = client.Submit(ctx, []byte(`{"pay": 10}`))
	orPanic(err)
	printDiary(ctx, client, 1)
	// Output:
	// rejected: true
	// not applied: true
	// {"pay": 10}
}
