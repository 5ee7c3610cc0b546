package raftonce_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"strconv"
	"time"

	"github.com/raftonce/raftonce"
)

// An adder keeps the sum of its commands.
type adder struct{ Sum int }

func (a *adder) Apply(_ *raftonce.Context, cmd []byte) ([]byte, error) {
	n, err := strconv.Atoi(string(cmd))
	if err != nil {
		return nil, fmt.Errorf("%q is not a number", cmd)
	}
	a.Sum += n
	return []byte(strconv.Itoa(a.Sum)), nil
}

// Snapshot encodes at once, because WriteTo runs beside later calls of Apply.
func (a *adder) Snapshot() (io.WriterTo, error) {
	b, err := json.Marshal(a)
	return bytes.NewReader(b), err
}

func (a *adder) Restore(r io.Reader) error {
	*a = adder{}
	return json.NewDecoder(r).Decode(a)
}

// A complete program: a cluster of one, and a client. For more nodes, give each
// the same Config.Peers.
func Example() {
	if err := addNumbers(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// sum: 2
	// sum: 42
}

func addNumbers() error {
	dir, err := os.MkdirTemp("", "adder-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	node, err := raftonce.Start(raftonce.Config{
		ID:      "a",
		Addr:    "127.0.0.1:0",
		Dir:     dir,
		Service: new(adder),
		Logger:  slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer func() { _ = node.Close() }()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}})
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()

	for _, cmd := range []string{"2", "40"} {
		// No retry loop: the client resends until it has an ack, and the command runs once.
		sum, err := client.Submit(ctx, []byte(cmd))
		if err != nil {
			return err
		}
		fmt.Printf("sum: %s\n", sum)
	}
	return nil
}
