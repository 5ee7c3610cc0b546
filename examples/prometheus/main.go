// Command prometheus runs a node whose metrics Prometheus can scrape. With
// -tags hashicorpmetrics, raft's are among them.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed"
)

type counter struct{ Total int }

var add = typed.NewCommand[int, int]("add")

func (c *counter) add(_ *raftonce.Context, n int) (int, error) {
	c.Total += n
	return c.Total, nil
}

func newService() raftonce.Service {
	return typed.NewService(new(counter), typed.On(add, (*counter).add))
}

func main() {
	web := flag.String("http", "127.0.0.1:2112", "where to serve /metrics")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *web)
	if stop(); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(ctx context.Context, web string) error {
	handler, err := exportMetrics()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", web)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 5 * time.Second}
	defer func() { _ = server.Close() }()
	go func() { _ = server.Serve(listener) }()
	log.Printf("serving http://%s/metrics", listener.Addr())

	dir, err := os.MkdirTemp("", "raftonce-prometheus")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	node, err := raftonce.Start(raftonce.Config{ID: "n1", Addr: "127.0.0.1:0", Dir: dir, Service: newService()})
	if err != nil {
		return err
	}
	defer func() { _ = node.Close() }()
	return count(ctx, node.Addr())
}

// count gives the metrics something to show.
func count(ctx context.Context, addr string) error {
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{addr}})
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	for tick := time.Tick(100 * time.Millisecond); err == nil; <-tick {
		_, err = add.Submit(ctx, client, 1)
	}
	return err
}
