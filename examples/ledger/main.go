// Ledger serves accounts over HTTP from three processes, with the status page, until it is interrupted.
//
// The raftonce code to copy is in ledger.go, api.go and node.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/raftonce/raftonce/examples/internal/child"
)

const invitation = `
Deposit 100. Run it again, and it gets the same answer and adds nothing:

  curl -i http://%[1]s/accounts/ann/deposits -H 'Idempotency-Key: first' -d '{"amount": 100}'

Open http://%[1]s/status/ and kill the leader, %[2]s:

  kill -9 %[3]d

Ctrl-C stops all three, and deletes their files.
`

func main() {
	if child.Is() {
		exit(runNode(os.Args[1], os.Args[2]))
	}
	port := flag.Uint("port", 8081, "the first of three loopback ports for HTTP; 0 takes any that are free")
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, int(*port), os.Stdout)
	stop()
	exit(err)
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "ledger:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(ctx context.Context, port int, out io.Writer) error {
	c, err := newCluster(port)
	if err != nil {
		return err
	}
	leader, err := c.startAll(ctx)
	if err == nil {
		var follower string // whose page outlives the kill
		for _, id := range ids {
			fmt.Fprintf(out, "%s  http://%s  process %d\n", id, c.HTTP[id], c.processes[id].Pid())
			if id != leader && follower == "" {
				follower = id
			}
		}
		fmt.Fprintf(out, invitation, c.HTTP[follower], leader, c.processes[leader].Pid())
		err = c.keepUp(ctx, out)
	}
	if ctx.Err() != nil {
		err = nil // an interrupt is how it is meant to end
	}
	return errors.Join(err, c.close())
}
