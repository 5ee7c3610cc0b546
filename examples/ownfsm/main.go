// Ownfsm is exactly-once on bare hashicorp/raft, with packages session, dedup and ack alone.
// It is the short way to learn the idea: read fsm.go, node.go and client.go, in that order.
//
// It counts to 100 on three nodes. On the way the leader dies at the worst moment: after
// some commands have committed, and before their client has heard so.
//
// To stay short it leaves out what a real system needs, and package raftonce has: an entry each
// second, so that time passes in an idle cluster; an empty batch from a client that is idle; and a
// transport.Guard, without which faults of raft's own can make replicas differ.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	err := run(ctx, os.Stdout)
	if cancel(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	nodes, err := startCluster(3)
	if err != nil {
		return err
	}
	var rpcs []rpc
	killed := false
	for _, n := range nodes {
		defer func() { _ = n.raft.Shutdown().Error() }()
		rpcs = append(rpcs, func(e entry) (result, error) {
			r, err := n.call(e)
			if err != nil || killed || r.First < 40 {
				return r, err
			}
			killed = true
			fmt.Fprintf(out, "the leader commits commands %d to %d, and dies before it answers\n", r.First, r.First+uint64(len(r.Replies))-1)
			return result{}, errors.Join(io.ErrUnexpectedEOF, n.raft.Shutdown().Error())
		})
	}

	c, err := dial(ctx, rpcs)
	if err != nil {
		return err
	}
	for i := 1; i <= 100; i++ {
		c.queue.Push([]byte("add one"), func(reply []byte, err error) {
			if err == nil && i%25 == 0 {
				fmt.Fprintf(out, "command %d: the count is %s\n", i, reply)
			}
		})
	}
	return c.flush(ctx)
}
