// Heartbeat kills the leader of a three-node cluster while commands are in
// flight, and counts those that were applied twice, out of order or never.
//
// The raftonce code to copy is in service.go, node.go and client.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:])
	stop()

	switch {
	case err == nil, errors.Is(err, flag.ErrHelp):
	case errors.Is(err, errFaults):
		os.Exit(1) // the summary says why, and must stay the last line
	case errors.Is(err, errUsage):
		fmt.Fprintln(os.Stderr, "heartbeat:", err)
		os.Exit(2)
	default:
		fmt.Fprintln(os.Stderr, "heartbeat:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) > 0 {
		switch args[0] {
		case "node":
			return runNode(ctx, args[1:])
		case "client":
			return runClient(ctx, args[1:])
		}
	}
	return runScenario(ctx, args)
}
