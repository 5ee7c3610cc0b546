package raftonce_test

import (
	"fmt"
	"strconv"

	"github.com/raftonce/raftonce"
)

// A readableAdder is an adder that answers queries.
type readableAdder struct{ adder }

func (a *readableAdder) Query(_ *raftonce.QueryContext, query []byte) ([]byte, error) {
	if string(query) != "sum" {
		return nil, fmt.Errorf("%q is no query", query)
	}
	return []byte(strconv.Itoa(a.Sum)), nil
}

func ExampleClient_Query() {
	ctx, client, stop := startDemo(raftonce.Config{Service: new(readableAdder)})
	defer stop()

	_, err := client.SubmitAsync(ctx, []byte("42"))
	orPanic(err)
	sum, err := client.Query(ctx, []byte("sum")) // it sees the command, acked or not
	orPanic(err)
	fmt.Printf("sum: %s\n", sum)
	// Output: sum: 42
}

func ExampleNode_ReadStale() {
	service := new(adder)
	ctx, node, stop := startDemoNode(raftonce.Config{Service: service})
	defer stop()
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}})
	orPanic(err)
	defer func() { _ = client.Close() }()
	_, err = client.Submit(ctx, []byte("42")) // of several nodes, only the one that acked is sure to show it
	orPanic(err)

	var sum int
	err = node.ReadStale(func() { sum = service.Sum })
	orPanic(err)
	fmt.Println("sum on this node:", sum)
	// Output: sum on this node: 42
}
