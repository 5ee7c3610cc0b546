// Sqlite keeps a ledger in SQL tables on three nodes, kills them in the middle of
// its payments, and shows by SQL that each payment applied once.
//
// The raftonce code to copy is in ledger.go, store.go and node.go.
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
	"time"

	"github.com/raftonce/raftonce/examples/internal/child"
)

const patience = 3 * time.Minute // for the whole run, on however busy a machine

const help = `Usage: sqlite

Makes payments on three node processes, and kills first the leader and then all three.
The exit status is 0 only if every node's database has each payment exactly once.
`

func main() {
	if child.Is() {
		exit(runNode(os.Args[1], os.Args[2], os.Args[3:]))
	}
	flag.Usage = func() { fmt.Fprint(os.Stderr, help) }
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Stdout)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	exit(err)
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "sqlite:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(ctx context.Context, out io.Writer) (err error) {
	s := &scenario{out: out, began: time.Now()}
	if s.cluster, err = newCluster(); err != nil {
		return err
	}
	limited, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("gave up after %v", patience))
	defer cancel()
	err = s.play(limited)
	return errors.Join(err, s.cluster.close(err != nil && ctx.Err() == nil))
}
