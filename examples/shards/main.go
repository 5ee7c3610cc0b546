// Shards runs a bank on three clusters that are linked to each other, with webhooks for
// shops, one of which is dead. It kills each cluster's leader on the way.
//
// The raftonce code to copy is in bank.go, webhook.go and node.go.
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

const help = `Usage: shards

Runs a bank on three clusters in three processes, and kills each leader in turn.
The exit status is 0 only if money is conserved, and the shops that are up got their webhooks.
`

func main() {
	if child.Is() {
		exit(runHost(os.Args[1], os.Args[2]))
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
		fmt.Fprintln(os.Stderr, "shards:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(ctx context.Context, out io.Writer) (err error) {
	s := &scenario{out: out, began: time.Now(), merchants: map[string]*merchant{}, customers: &customers{balances: map[string]int64{}}}
	urls := map[string]string{}
	for i, shop := range []string{"shop-a", "shop-b", "shop-c", "shop-d"} {
		s.merchants[shop] = &merchant{dead: i == 0, seen: map[string]bool{}}
		server := httptest.NewServer(s.merchants[shop])
		defer server.Close()
		urls[shop], s.customers.shops = server.URL, append(s.customers.shops, shop)
	}
	if s.hosts, err = startHosts(urls); err != nil {
		return err
	}
	limited, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("gave up after %v", patience))
	defer cancel()
	err = s.play(limited)
	return errors.Join(err, s.hosts.close(err != nil && ctx.Err() == nil))
}
