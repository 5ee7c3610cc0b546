// Auction streams bids through the death of the leader. The outbid get events, a
// timer closes the auction, an effect charges the winner, and a query reads the
// result.
//
// The raftonce code to copy is in service.go, bidder.go, charge.go and node.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/raftonce/raftonce/examples/internal/child"
)

const patience = 3 * time.Minute // for the whole run, on however busy a machine

const help = `Usage: auction

Runs an auction on three node processes, and kills the leader in the middle.
The exit status is 0 only if every bid, event and charge happened once.
`

func main() {
	if child.Is() {
		exit(runNode(os.Args[1], os.Args[2], os.Args[3], os.Args[4:]))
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
		fmt.Fprintln(os.Stderr, "auction:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(ctx context.Context, out io.Writer) (err error) {
	s := &scenario{out: out, began: time.Now(), payments: &payments{charges: map[string]sale{}}}
	server := httptest.NewServer(s.payments)
	defer server.Close()
	if s.cluster, err = startCluster(server.URL); err != nil {
		return err
	}
	limited, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("gave up after %v", patience))
	defer cancel()
	err = s.play(limited)
	return errors.Join(err, s.cluster.close(err != nil && ctx.Err() == nil))
}
