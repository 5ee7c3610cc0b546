// Command raftonce is the operator's tool. It looks at a running cluster, changes
// its members, backs it up, and mends or reads the directory of a stopped node.
// docs/operations.md says when to use what.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/raftonce/raftonce/ack"
)

const (
	exitFailed    = 1
	exitUsage     = 2
	exitUnhealthy = 3
	exitDeclined  = 4
	exitUnknown   = 5
)

var (
	errUnhealthy = errors.New("the cluster has problems")
	errDeclined  = errors.New("nothing was done: answer yes, or pass -yes")
)

// usageError is a mistake on the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends even a read that hangs
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	t := &tool{stdin: stdin, stdout: stdout, stderr: stderr}
	c, args, err := t.parse(args)
	if err == nil {
		err = t.execute(ctx, c, args)
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, flag.ErrHelp):
		t.help(stdout, c)
		return 0
	case errors.Is(err, errUnhealthy):
		return exitUnhealthy
	}
	fmt.Fprintln(stderr, "raftonce:", harmless(strings.TrimPrefix(err.Error(), "raftonce: ")))
	switch {
	case errors.As(err, new(usageError)):
		fmt.Fprintln(stderr)
		t.help(stderr, c)
		return exitUsage
	case errors.Is(err, errDeclined):
		return exitDeclined
	case errors.Is(err, ack.ErrUnknownOutcome):
		fmt.Fprintf(stderr, "The order may or may not have been carried out. `raftonce %s` shows which.\n", c.shownBy())
		return exitUnknown
	}
	return exitFailed
}

func (t *tool) execute(ctx context.Context, c *command, args []string) (err error) {
	if t.timeout == 0 {
		t.timeout = c.timeout
	}
	if c.timeout > 0 {
		if t.client, err = t.connect(); err != nil {
			return err
		}
	}
	return c.run(ctx, t, args)
}

// within bounds one piece of work by -timeout. Waiting for a yes is no such piece.
func (t *tool) within(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, t.timeout, fmt.Errorf("gave up after %v; -timeout allows more", t.timeout))
}
