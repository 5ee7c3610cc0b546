// Tutorial sells tickets from three nodes. It is the program of docs/tutorial.md.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/web"
)

var (
	peers     = map[string]string{"a": "127.0.0.1:7001", "b": "127.0.0.1:7002", "c": "127.0.0.1:7003"}
	httpAddrs = map[string]string{"a": "127.0.0.1:8001", "b": "127.0.0.1:8002", "c": "127.0.0.1:8003"}
)

func main() {
	id := flag.String("id", "a", "this node: a, b or c")
	flag.Parse()
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if err := run(ctx, *id); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, id string) error {
	node, err := raftonce.Start(raftonce.Config{ID: id, Addr: peers[id], Peers: peers, Dir: "data-" + id, Service: newService()})
	if err != nil {
		return err
	}
	client, err := raftonce.NewClient(raftonce.ClientConfig{Addrs: []string{node.Addr()}})
	if err != nil {
		return errors.Join(err, node.Close())
	}

	mux := http.NewServeMux()
	mux.Handle("/sell", web.Command(client, sell))
	mux.Handle("/guests", web.Query(client, guests))
	mux.Handle("/status/", web.Status(node))
	server, failed := &http.Server{Addr: httpAddrs[id], Handler: mux}, make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()

	select {
	case <-ctx.Done():
	case err = <-failed:
	case <-node.Done(): // it has stopped by itself, as on a full disk
		err = node.Err()
	}
	return errors.Join(err, server.Close(), client.Close(), node.Close())
}
