package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/examples/internal/child"
)

const hostCount = 3

// layout is what every host knows. Each runs one node of every shard.
type layout struct {
	Dir       string
	Addrs     [shardCount][]string // by shard, and then by host
	Merchants map[string]string    // URLs, by account
}

func (l layout) startNode(shard, host int) (*raftonce.Node, error) {
	peers := map[string]string{}
	for i, addr := range l.Addrs[shard] {
		peers[strconv.Itoa(i)] = addr
	}
	links := map[string]raftonce.ClientConfig{}
	for other, addrs := range l.Addrs {
		if other != shard {
			links[shardName(other)] = raftonce.ClientConfig{Addrs: addrs, Name: shardName(shard)}
		}
	}
	id := strconv.Itoa(host)
	return raftonce.Start(raftonce.Config{
		ID:      id,
		Addr:    peers[id],
		Dir:     filepath.Join(l.Dir, shardName(shard), id),
		Peers:   peers,
		Service: newService(shard),
		Effects: callMerchants(l.Merchants),
		Links:   links,
		TuneRaft: func(c *raft.Config) { // the defaults suit a real network better
			c.HeartbeatTimeout = 400 * time.Millisecond
			c.ElectionTimeout = c.HeartbeatTimeout
		},
	})
}

// runHost is the life of a host's process. Each order is a shard, and is answered with that node's view.
func runHost(number, encodedLayout string) error {
	child.IgnoreSignals()
	var l layout
	host, err := strconv.Atoi(number)
	if err := errors.Join(err, json.Unmarshal([]byte(encodedLayout), &l)); err != nil {
		return err
	}
	var nodes [shardCount]*raftonce.Node
	for shard := range nodes {
		if nodes[shard], err = l.startNode(shard, host); err != nil {
			return err
		}
	}
	err = <-child.Serve(func(shard int) (view, error) {
		return view{nodes[shard].Status(), nodes[shard].Ready() == nil}, nodes[shard].Err()
	})
	for _, node := range nodes {
		err = errors.Join(err, node.Close())
	}
	if errors.Is(err, child.ErrOrphaned) {
		err = errors.Join(err, os.RemoveAll(l.Dir))
	}
	return err
}

// view is how a node is doing.
type view struct {
	raftonce.Status
	Ready bool
}
