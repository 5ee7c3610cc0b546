// Counter is the README's program: a cluster of one, whose total survives restarts.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed"
)

type counter struct{ Total int }

var add = typed.NewCommand[int, int]("add")

func (c *counter) add(_ *raftonce.Context, n int) (int, error) {
	c.Total += n
	return c.Total, nil
}

func main() {
	slog.SetLogLoggerLevel(slog.LevelError)
	ctx, service := context.Background(), typed.NewService(new(counter), typed.On(add, (*counter).add))

	// For a real cluster, run three of these, each with the same Peers.
	node, err := raftonce.Start(raftonce.Config{ID: "a", Addr: "127.0.0.1:0", Dir: "counter-data", Service: service})
	if err != nil {
		log.Fatal(err)
	}
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}})
	if err != nil {
		log.Fatal(err)
	}
	total, err := add.Submit(ctx, client, 1) // no retry loop: it runs once, whatever fails meanwhile
	if err := errors.Join(err, client.Close(), node.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(total)
}
