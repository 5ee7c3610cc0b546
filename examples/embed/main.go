// Embed is an ordinary key-value store on hashicorp/raft, whose HTTP API honours
// the Idempotency-Key header.
//
// With no flags it shows a retry across the loss of a leader, and exits. With
// -id it runs one node.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/hashicorp/raft"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "embed:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out, logs io.Writer) error {
	if len(args) == 0 {
		return demo(ctx, out)
	}
	flags := flag.NewFlagSet("embed", flag.ContinueOnError)
	flags.SetOutput(logs)
	id := flags.String("id", "", "this node's ID")
	dir := flags.String("dir", "", "this node's data directory")
	api := flags.String("http", "127.0.0.1:8001", "where to serve HTTP")
	peers := flags.String("peers", "n1=127.0.0.1:7001", "every member's raft address, as id=host:port,...")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *id == "" || *dir == "" || flags.NArg() > 0 {
		return errors.New("give -id and -dir to run a node, or nothing to run the demonstration")
	}
	members, err := parsePeers(*peers)
	if err != nil {
		return err
	}
	self := slices.IndexFunc(members, func(m raft.Server) bool { return string(m.ID) == *id })
	if self < 0 {
		return fmt.Errorf("-peers has no address for %q", *id)
	}

	n, err := openNode(*id, string(members[self].Address), *dir, logs)
	if err != nil {
		return err
	}
	if err = n.found(members); err == nil {
		err = serve(ctx, n, *api, out)
	}
	return errors.Join(err, n.close())
}

func parsePeers(list string) (members []raft.Server, _ error) {
	for peer := range strings.SplitSeq(list, ",") {
		id, addr, _ := strings.Cut(peer, "=")
		if _, _, err := net.SplitHostPort(addr); err != nil || id == "" {
			return nil, fmt.Errorf("-peers: %q is not of the form id=host:port", peer)
		}
		members = append(members, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(addr)})
	}
	return members, nil
}

// serve answers HTTP until ctx ends, or the node stops by itself.
func serve(ctx context.Context, n *node, addr string, out io.Writer) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "serving http://%s\n", listener.Addr())
	server, failed := newServer(n), make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	defer func() { _ = server.Close() }()

	select {
	case <-n.once.Done():
		return n.once.Err()
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}
