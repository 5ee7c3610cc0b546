package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// demo runs three nodes on loopback, and retries a write after its leader has gone.
func demo(ctx context.Context, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "raftonce-embed-")
	if err != nil {
		return err
	}
	var c cluster
	defer func() { err = errors.Join(err, c.close(), os.RemoveAll(dir)) }()
	if err := c.start(dir, "n1", "n2", "n3"); err != nil {
		return err
	}
	if _, _, err := (request{method: "POST", path: "/enable"}).insist(ctx, c.urls); err != nil {
		return err
	}

	add := func(what, item, key string) (reply, int, error) {
		got, leader, err := request{"POST", "/kv/cart", item, []string{key}}.insist(ctx, c.urls)
		if err == nil {
			fmt.Fprintf(out, "%-7s append %q, key %s: %v\n", what, item, key, got)
		}
		return got, leader, err
	}
	first, leader, err := add("first", "tea", "order-1")
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "the leader stops")
	if err := c.stop(leader); err != nil {
		return err
	}
	retry, _, err := add("retry", "tea", "order-1")
	if err != nil {
		return err
	}
	if _, _, err = add("misuse", "jam", "order-1"); err != nil {
		return err
	}
	if _, leader, err = add("next", "+jam", "order-2"); err != nil {
		return err
	}
	cart, err := request{method: "GET", path: "/kv/cart"}.send(ctx, c.urls[leader])
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "cart=%s\n", cart.body)
	if cart.body != "tea+jam" || retry.body != first.body {
		return errors.New("the retry ran again, or got another answer")
	}
	return nil
}

// cluster is the nodes that are up, within this process.
type cluster struct {
	nodes   []*node
	servers []*http.Server
	urls    []string
	serving sync.WaitGroup
}

func (c *cluster) start(dir string, ids ...string) error {
	var members []raft.Server
	for _, id := range ids {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		n, err := openNode(id, "127.0.0.1:0", filepath.Join(dir, id), io.Discard)
		if err != nil {
			return errors.Join(err, listener.Close())
		}
		server := newServer(n)
		c.serving.Go(func() { _ = server.Serve(listener) }) // until stop
		c.nodes, c.servers = append(c.nodes, n), append(c.servers, server)
		c.urls = append(c.urls, "http://"+listener.Addr().String())
		members = append(members, n.member)
	}
	return c.nodes[0].found(members)
}

func (c *cluster) stop(i int) error {
	err := errors.Join(c.servers[i].Close(), c.nodes[i].close())
	c.nodes, c.servers, c.urls = slices.Delete(c.nodes, i, i+1), slices.Delete(c.servers, i, i+1), slices.Delete(c.urls, i, i+1)
	return err
}

func (c *cluster) close() (err error) {
	for len(c.nodes) > 0 {
		err = errors.Join(err, c.stop(0))
	}
	c.serving.Wait()
	return err
}
